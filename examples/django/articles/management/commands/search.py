from argparse import ArgumentParser
from typing import Any

from articles.bm25 import Document, Match, Score
from articles.models import Article
from django.core.management import BaseCommand
from django.db.models import Value


class Command(BaseCommand):
    help = "Prints the ten best articles for a query."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")

    def handle(self, *args: Any, **options: Any) -> None:
        document, query = Document("title", "body"), Value(options["query"])
        matches = Article.objects.filter(Match(document, query))
        for article in matches.annotate(score=Score(document, query)).order_by("-score")[:10]:
            self.stdout.write(f"{article.score}\t{article.title}")
