"""All that Django needs to know about bm25. Copy this file into your project."""

from typing import Any

from django.contrib.postgres.indexes import PostgresIndex
from django.db.models import BooleanField, Field, FloatField, Func
from psycopg.sql import quote


class Bm25Index(PostgresIndex):
    """Takes the index's options as a dictionary."""

    suffix = "bm25"

    def __init__(self, *args: Any, options: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self.options = options or {}
        super().__init__(*args, **kwargs)

    def deconstruct(self) -> Any:
        path, args, kwargs = super().deconstruct()
        return path, args, kwargs | {"options": self.options}

    def get_with_params(self) -> list[str]:
        return [f"{name} = {quote(str(value))}" for name, value in self.options.items()]


class Document(Func):
    """The searched columns."""

    template = "(%(expressions)s)"
    output_field = Field()


class Match(Func):
    function = "bm25_match"
    output_field = BooleanField()


class Score(Func):
    function = "bm25_score"
    output_field = FloatField()
