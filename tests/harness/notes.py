"""An indexed table that the tests of writes change, and then compare with its index."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from psycopg.rows import namedtuple_row

from .database import Database
from .reference import Reference, assert_top
from .text import TextGenerator

RANKED = """SELECT id, bm25_score(body, %(query)s) AS score FROM notes
            WHERE body @@@ %(query)s ORDER BY score DESC LIMIT %(k)s"""

# One statement, so that all four share a snapshot while others write.
EVERY_WAY = f"""SELECT
    ARRAY(SELECT id FROM notes WHERE %(query)s = ANY (string_to_array(body, ' ')) ORDER BY id),
    ARRAY(SELECT id FROM ({RANKED}) ranked ORDER BY id),
    ARRAY(SELECT id FROM (SELECT id FROM notes WHERE body @@@ %(query)s OFFSET 0) m ORDER BY id),
    (SELECT count(*) FROM notes WHERE body @@@ %(query)s)"""

ALL = 10**7


class Notes:
    """The table `notes` and its index `notes_search`, through one connection.

    Unless `mergers` are allowed, it starts no background worker, so that every run is the same.
    """

    def __init__(self, db: Database, text: TextGenerator, mergers: bool = False) -> None:
        self.db, self.text = db, text
        db.execute("SET enable_seqscan = off" + ("" if mergers else "; SET bm25.max_mergers = 0"))

    def create(self, rows: int, kind: str = "") -> Notes:
        self.db.execute(f"CREATE {kind} TABLE notes (id serial PRIMARY KEY, body text, stars int)")
        self.copy(rows)
        self.db.execute("CREATE INDEX notes_search ON notes USING bm25 (body, stars)")
        return self

    def copy(self, rows: int) -> None:
        """Past a few dozen rows, this writes segments."""
        self.db.load("notes (body, stars)", ((self.text.words(5, 40), n % 5) for n in range(rows)))

    def insert(self, rows: int) -> None:
        """One statement for each row, which goes to the log."""
        for _ in range(rows):
            self.db.execute("INSERT INTO notes (body) VALUES (%s)", [self.text.words(5, 40)])

    def vacuum(self) -> None:
        # FREEZE waits for a pinned page instead of passing over it.
        self.db.execute("VACUUM (FREEZE, INDEX_CLEANUP ON) notes")

    def optimize(self) -> None:
        self.db.execute("SELECT bm25_optimize('notes_search')")

    def check(self) -> None:
        self.db.execute("SELECT bm25_check('notes_search')")

    def info(self) -> Any:
        cursor = self.db.cursor(row_factory=namedtuple_row)
        return cursor.execute("SELECT * FROM bm25_info('notes_search')").fetchone()

    def matching(self, query: str) -> list[int]:
        return sorted(key for key, _ in self.db.rows(RANKED, {"query": query, "k": ALL}))

    def begin_search(self) -> Callable[[], None]:
        """Opens a cursor that has most of its reading still to do. The result checks its rows."""
        words = [self.text.vocabulary[:200]]
        search = """SELECT word, id FROM unnest(%s::text[]) word, LATERAL (
                        SELECT id FROM notes WHERE body @@@ word ORDER BY body <@> word LIMIT 3
                    ) top"""
        self.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        expected = self.db.rows(search, words)
        self.db.execute(f"DECLARE hits CURSOR FOR {search}", words)
        found = self.db.rows("FETCH 1 FROM hits")

        def finish() -> None:
            assert found + self.db.rows("FETCH ALL FROM hits") == expected
            self.db.execute("COMMIT")

        return finish

    def assert_agrees(self) -> None:
        """Each kind of search finds the rows that a look at their text does."""
        for word in (self.text.vocabulary[0], self.text.words(1)):
            [(expected, ranked, matched, count)] = self.db.rows(
                EVERY_WAY, {"query": word, "k": ALL}
            )
            assert ranked == matched == expected
            assert count == len(expected)

    def assert_like_fresh(self) -> None:
        """After a VACUUM, nothing of the index's history shows, and no page is unaccounted for."""
        self.check()
        self.assert_agrees()
        self.vacuum()
        rows = {key: [body] for key, body in self.db.rows("SELECT id, body FROM notes")}
        reference = Reference(rows)
        for query, k in [(self.text.vocabulary[0], ALL), (self.text.query(), 10)]:
            assert_top(self.db.rows(RANKED, {"query": query, "k": k}), reference.scores(query), k)
        info = self.info()
        assert (info.rows, info.pending_rows) == (len(rows), 0)
        assert info.reserved_bytes == 0, "pages are reserved for no writer"
        self.check()
