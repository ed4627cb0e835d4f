"""A table of texts, and the rows of it that a query matches."""

from collections.abc import Iterable

from .database import Database, Parameters


def create_texts(db: Database, texts: Iterable[str | None], **options: object) -> None:
    """Makes texts(id, body), with ids from 1, and its index texts_search."""
    db.execute("DROP TABLE IF EXISTS texts; CREATE TABLE texts (id int, body text)")
    db.load("texts", enumerate(texts, 1))
    settings = ", ".join(f"{name} = '{value}'" for name, value in options.items())
    clause = f"WITH ({settings})" if settings else ""
    db.execute(f"CREATE INDEX texts_search ON texts USING bm25 (body) {clause}")


def found(db: Database, query: str, parameters: Parameters = None, doc: str = "body") -> list[int]:
    """The matching ids, on which the index must agree with looking at each row."""
    search = f"SELECT id FROM texts WHERE {doc} @@@ {query}"
    with db.transaction(force_rollback=True):
        db.execute("SET LOCAL enable_seqscan = off")
        assert not db.plan(search, parameters).has("Seq Scan")
        ids = sorted(db.column(search, parameters))
    by_row = db.rows(f"SELECT id, {doc} @@@ {query} FROM texts ORDER BY id", parameters)
    assert ids == [key for key, matches in by_row if matches]
    return ids
