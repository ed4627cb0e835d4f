"""A server with the extension, and a connection with the shorthands that tests need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
import pytest

from scripts.cluster import SUPERUSER, Cluster

Parameters = Sequence[Any] | Mapping[str, Any] | None

# Autovacuum would change statistics in the middle of a test.
SETTINGS = {"fsync": "off", "autovacuum": "off", "jit": "off"}


def start_with_extension(cluster: Cluster, settings: Mapping[str, object]) -> Cluster:
    cluster.create({**SETTINGS, **settings}).start()
    for dbname in ("template1", "postgres"):
        with cluster.connect(dbname) as connection:
            connection.execute("CREATE EXTENSION bm25")
    return cluster


@dataclass
class Plan:
    """The output of EXPLAIN (FORMAT JSON)."""

    root: dict[str, Any]

    def nodes(self, node_type: str | None = None) -> list[dict[str, Any]]:
        """The nodes of one type, or all of them, parents first."""
        found = [self.root] if node_type in (None, self.root["Node Type"]) else []
        for child in self.root.get("Plans", []):
            found += Plan(child).nodes(node_type)
        return found

    def has(self, node_type: str) -> bool:
        return bool(self.nodes(node_type))

    def uses(self, index: str) -> bool:
        return any(index in (node.get("Index Name"), node.get("Index")) for node in self.nodes())


class Database(psycopg.Connection[Any]):
    """A psycopg connection in autocommit mode that prepares nothing unless told to."""

    @classmethod
    def open(cls, cluster: Cluster, dbname: str = "postgres", user: str = SUPERUSER) -> Database:
        return cls.connect(cluster.conninfo(dbname, user), autocommit=True, prepare_threshold=None)

    def rows(self, query: str, parameters: Parameters = None) -> list[Any]:
        return self.execute(query, parameters).fetchall()

    def column(self, query: str, parameters: Parameters = None) -> list[Any]:
        return [value for (value,) in self.rows(query, parameters)]

    def value(self, query: str, parameters: Parameters = None) -> Any:
        (value,) = self.column(query, parameters)
        return value

    def load(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """COPYs rows into `table`, which may be followed by a list of columns."""
        with self.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def plan(self, query: str, parameters: Parameters = None, analyze: bool = False) -> Plan:
        explain = f"EXPLAIN (FORMAT JSON, ANALYZE {analyze}) {query}"
        return Plan(self.value(explain, parameters)[0]["Plan"])

    @contextmanager
    def settings(self, **settings: object) -> Iterator[None]:
        before = {name: self.value("SELECT current_setting(%s)", [name]) for name in settings}
        self._set(settings)
        try:
            yield
        finally:
            self._set(before)

    def _set(self, settings: Mapping[str, object]) -> None:
        for name, value in settings.items():
            self.execute("SELECT set_config(%s, %s, false)", [name, str(value)])


@contextmanager
def raises(
    sqlstate: str, match: str | None = None
) -> Iterator[pytest.ExceptionInfo[psycopg.Error]]:
    """Expects an error from the server. `match` is searched in its message, detail and hint."""
    with pytest.raises(psycopg.Error, match=match) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value


def require_icu(db: Database) -> None:
    if not db.value("SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'"):
        pytest.skip("this Postgres was built without ICU")
