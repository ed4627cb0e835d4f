from django.db import models

from .bm25 import Bm25Index


class Article(models.Model):
    title = models.CharField(max_length=200, null=True)
    body = models.TextField()

    class Meta:
        db_table = "articles"
        indexes = (
            Bm25Index(
                name="articles_search", fields=["title", "body"], options={"weights": "3, 1"}
            ),
        )
