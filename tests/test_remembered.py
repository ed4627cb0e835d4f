"""What a connection remembers of an index never outlasts a change to it."""

import pytest

STEMMED = "SELECT count(*) FROM notes WHERE body @@@ 'running'"
SCORE = "SELECT bm25_score(body, 'run'{}) FROM notes"
NOTES = """CREATE TABLE notes (body text); INSERT INTO notes VALUES ('run run');
    CREATE INDEX notes_search ON notes USING bm25 (body); SET enable_seqscan = off"""
SIMPLE = "ALTER INDEX notes_search SET (language = 'simple')"
REBUILDS = ["REINDEX INDEX notes_search", "TRUNCATE notes; INSERT INTO notes VALUES ('run run')"]


@pytest.mark.parametrize("rebuild", [*REBUILDS, "REINDEX INDEX CONCURRENTLY notes_search"])
def test_another_connections_rebuild_changes_the_language(db, connect, rebuild):
    db.execute(NOTES)
    other = connect()
    other.execute(SIMPLE)
    assert db.value(STEMMED) == 1
    other.execute(rebuild)
    assert db.value(STEMMED) == 0


@pytest.mark.parametrize("rebuild", REBUILDS)
def test_a_rebuild_counts_until_it_is_rolled_back(db, rebuild):
    with db.transaction():
        db.execute(f"{NOTES}; {SIMPLE}")
        assert db.value(STEMMED) == 1
        with db.transaction(force_rollback=True):
            db.execute(rebuild)
            assert db.value(STEMMED) == 0
        assert db.value(STEMMED) == 1
        # The table is this transaction's own, so TRUNCATE keeps its files.
        db.execute(rebuild)
        assert db.value(STEMMED) == 0


def test_an_option_applies_from_the_next_statement(db, connect):
    db.execute(NOTES)
    before, expected = db.value(SCORE.format("")), db.value(SCORE.format(", k1 => 3"))
    connect().execute("ALTER INDEX notes_search SET (k1 = 3)")
    assert db.value(SCORE.format("")) == expected != before


def test_a_connection_outlives_the_extension(db, connect):
    for _ in range(2):
        db.execute(NOTES)
        assert db.plan(STEMMED).uses("notes_search")
        assert db.value(STEMMED) == 1
        connect().execute("DROP TABLE notes; DROP EXTENSION bm25; CREATE EXTENSION bm25")
