"""A table to search, and ways to see how a search was answered."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .database import Database, Parameters
from .reference import Reference
from .text import TextGenerator

COLUMNS = "id int PRIMARY KEY, title varchar, body text, tenant int, stars int"
TOP = """SELECT id, bm25_score(body, %(q)s) AS score FROM posts WHERE body @@@ %(q)s
    ORDER BY score DESC LIMIT %(k)s"""
NO_INDEXES = {"enable_indexscan": "off", "enable_bitmapscan": "off"}
EAGER_WORKERS = {
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
}


class Posts:
    """The table `posts`, and the rows that it should have. A post's tenant is its id modulo 50."""

    def __init__(self, db: Database, text: TextGenerator) -> None:
        self._db, self._text = db, text
        self.rows: dict[int, tuple[str | None, str | None]] = {}

    def create(self, count: int, index: str = "(body)", table: str = "") -> "Posts":
        """`table` follows the list of columns in CREATE TABLE."""
        self._db.execute(f"CREATE TABLE posts ({COLUMNS}) {table}")
        self.add(count)
        self._db.execute(f"CREATE INDEX posts_search ON posts USING bm25 {index}; ANALYZE posts")
        return self

    def add(self, count: int) -> None:
        self.add_texts([row[1:] for row in self._text.documents(count)])

    def add_texts(self, texts: list[tuple[str | None, str | None]]) -> None:
        added = dict(enumerate(texts, max(self.rows, default=0) + 1))
        rows = [(key, *row, key % 50, key * 7 % 31) for key, row in added.items()]
        self._db.load("posts (id, title, body, tenant, stars)", rows)
        self.rows |= added

    def reference(self, *fields: str, tenant: int | None = None) -> Reference:
        numbers = [("title", "body").index(field) for field in fields or ["body"]]
        kept = (key for key in self.rows if tenant in (None, key % 50))
        return Reference({key: [self.rows[key][number] for number in numbers] for key in kept})


def scans(db: Database, query: str, parameters: Parameters = None) -> list[dict[str, Any]]:
    """Runs the query, and returns what EXPLAIN says of its bm25 scans."""
    return db.plan(query, parameters, analyze=True).nodes("Custom Scan")


def fetches(db: Database, query: str, parameters: Parameters = None, kind: str = "Ranked") -> int:
    """How many rows the query's scans, which must all be of one kind, asked the table for."""
    found = scans(db, query, parameters)
    assert {scan["Custom Plan Provider"] for scan in found} == {f"BM25 {kind}"}
    return sum(scan["Heap Fetches"] for scan in found)


@contextmanager
def analysing_no_text(db: Database) -> Iterator[None]:
    """Fails if a match or score is worked out from a row's text."""
    calls = """SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions
        WHERE funcname IN ('bm25_match', 'bm25_score', 'bm25_distance')"""
    with db.transaction():
        db.execute("SET LOCAL track_functions = 'all'")
        before = db.value(calls)
        yield
        assert db.value(calls) == before


def same_without_indexes(db: Database, query: str, parameters: Parameters = None) -> list[Any]:
    """The query's rows, which must not be none, and the same when it reads the whole table."""
    found = db.rows(query, parameters)
    with db.settings(**NO_INDEXES):
        assert not db.plan(query, parameters).has("Custom Scan")
        assert repr(found) == repr(db.rows(query, parameters))
    assert found
    return found
