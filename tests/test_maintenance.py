"""bm25_info, bm25_check and bm25_optimize."""

import pytest
from harness import raises
from harness.notes import Notes

FUNCTIONS = ["bm25_info", "bm25_check", "bm25_optimize"]


def test_info_follows_the_rows_from_the_log_to_one_segment(db, text):
    notes = Notes(db, text).create(5000)
    notes.insert(5)
    words = "SELECT count(DISTINCT word) FROM notes, string_to_table(body, ' ') word"
    info = notes.info()
    assert (info.rows, info.terms, info.segments, info.pending_rows) == (
        5005,
        db.value(words),
        1,
        5,
    )
    assert info.bytes == db.value("SELECT pg_relation_size('notes_search')")

    db.execute("DELETE FROM notes WHERE id <= 10")
    notes.vacuum()
    info = notes.info()
    assert (info.rows, info.dead_rows, info.segments, info.pending_rows) == (4995, 10, 2, 0)

    notes.optimize()
    info = notes.info()
    assert (info.rows, info.dead_rows, info.segments, info.terms) == (4995, 0, 1, db.value(words))
    assert info.live_bytes < info.bytes


def test_info_tells_how_the_index_was_built_not_how_it_would_be(db, text):
    notes = Notes(db, text).create(0)
    db.execute(
        "ALTER INDEX notes_search SET (language = 'french', keep_accents = on, positions = off)"
    )
    assert notes.info()[-4:] == ("english", False, True, 1)
    db.execute("REINDEX INDEX notes_search")
    assert notes.info()[-4:] == ("french", True, False, 1)


def test_a_partitioned_index_stands_for_all_its_partitions(db, text):
    db.execute(
        """CREATE TABLE notes (id serial, body text, stars int) PARTITION BY RANGE (id);
           CREATE TABLE early PARTITION OF notes FOR VALUES FROM (1) TO (300);
           CREATE TABLE late PARTITION OF notes DEFAULT PARTITION BY LIST (stars);
           CREATE TABLE late_any PARTITION OF late DEFAULT;
           CREATE INDEX notes_search ON notes USING bm25 (body)"""
    )
    notes = Notes(db, text)
    notes.copy(600)
    notes.optimize()
    assert notes.info().segments == 2
    notes.assert_like_fresh()


def test_a_check_of_a_partial_index_on_an_expression(db, text):
    notes = Notes(db, text).create(500)
    db.execute("CREATE INDEX part ON notes USING bm25 (reverse(body)) WHERE stars = 1")
    notes.copy(500)
    db.execute("SELECT bm25_check('part')")
    assert db.value("SELECT rows FROM bm25_info('part')") == 200


@pytest.mark.parametrize("function", FUNCTIONS)
def test_what_is_not_a_bm25_index_is_refused(function, db, text):
    Notes(db, text).create(1)
    with raises("42809", "not a bm25 index"):
        db.execute(f"SELECT {function}('notes_pkey')")
    with raises("42809", "not an index"):
        db.execute(f"SELECT {function}('notes')")
    with raises("42704", "does not exist"):
        db.execute(f"SELECT {function}(1)")
    assert db.value(f"SELECT {function}(NULL)") is None


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_temporary_index_of_another_session_is_refused(function, db, connect, text):
    Notes(db, text).create(1, "TEMP")
    with raises("0A000", "another session"):
        connect().execute(
            f"SELECT {function}(%s)", [db.value("SELECT 'notes_search'::regclass::oid")]
        )


def test_info_is_for_readers_and_the_rest_for_the_owner(db, text):
    notes = Notes(db, text).create(1)
    db.execute("SET ROLE pg_monitor")
    with raises("42501", "permission denied for table notes"):
        notes.info()
    db.execute("SET ROLE pg_read_all_data")
    assert notes.info().rows == 1
    for work in (notes.check, notes.optimize):
        with raises("42501", "must be owner"):
            work()


def test_a_check_runs_index_expressions_as_the_owner_of_the_table(db):
    db.execute(
        """CREATE FUNCTION who(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT current_user';
           CREATE TABLE t AS SELECT 'fox' AS body;
           ALTER TABLE t OWNER TO pg_monitor;
           CREATE INDEX t_search ON t USING bm25 (who(body))"""
    )
    db.execute("SELECT bm25_check('t_search')")
    assert db.value("SELECT current_user") == "postgres"
