from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

from articles.bm25 import Bm25Index


class Migration(migrations.Migration):
    initial = True

    operations = (
        CreateExtension("bm25"),
        migrations.CreateModel(
            name="Article",
            fields=[
                (
                    "id",
                    models.AutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.CharField(max_length=200, null=True)),
                ("body", models.TextField()),
            ],
            options={"db_table": "articles"},
        ),
        migrations.AddIndex(
            "Article",
            Bm25Index(
                name="articles_search", fields=["title", "body"], options={"weights": "3, 1"}
            ),
        ),
    )
