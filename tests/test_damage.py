"""Damaged and foreign index files give errors that say what to do, and the server stays up."""

import psycopg
import pytest
from harness import Database, raises
from harness.notes import Notes

PAGE = 8192
FORMAT_VERSION = slice(32, 36)


def flip_a_bit(data, start, rng):
    end = int.from_bytes(data[start + 12 : start + 14], "little")
    data[start + rng.randrange(24, end)] ^= 1 << rng.randrange(8)


def zero(data, start, rng):
    data[start : start + PAGE] = bytes(PAGE)


def scramble(data, start, rng):
    data[start : start + PAGE] = rng.randbytes(PAGE)


def misplace(data, start, rng):
    source = (start + PAGE) % len(data)
    data[start : start + PAGE] = data[source : source + PAGE]


def cut_off(data, start, rng):
    del data[start:]


def file_of(cluster, db, relation):
    return cluster.data / db.value("SELECT pg_relation_filepath(%s)", [relation])


def assert_advises_reindex(error):
    assert error.sqlstate in ("XX002", "0A000"), error
    assert '"notes_search"' in error.diag.message_primary
    assert "REINDEX" in error.diag.message_hint


@pytest.mark.release
@pytest.mark.parametrize("damage", [flip_a_bit, zero, scramble, misplace, cut_off])
def test_damage_to_any_page(damage, new_cluster, text, rng):
    cluster, files = new_cluster(), []
    with Database.open(cluster) as db:
        # Copies of an index with a segment and a log, one for each of its pages.
        while not files or len(files) < files[-1].stat().st_size // PAGE:
            db.execute(
                f"CREATE SCHEMA copy{len(files)}; SET search_path = copy{len(files)}, public"
            )
            Notes(db, text).create(300).insert(20)
            files.append(file_of(cluster, db, "notes_search"))
    cluster.stop()
    for block, file in enumerate(files):
        data = bytearray(file.read_bytes())
        damage(data, min(block * PAGE, len(data) - PAGE), rng)
        file.write_bytes(data)

    with Database.open(cluster.start()) as db:
        notes = Notes(db, text)
        for block in range(len(files)):
            db.execute(f"SET search_path = copy{block}, public")
            with pytest.raises(psycopg.Error) as caught:
                notes.check()
            assert_advises_reindex(caught.value)
            db.execute("DELETE FROM notes WHERE id % 2 = 0")
            for work in (Notes.assert_agrees, lambda n: n.insert(99), Notes.vacuum, Notes.optimize):
                try:
                    work(notes)
                except psycopg.Error as error:
                    assert_advises_reindex(error)
            db.execute("REINDEX INDEX notes_search")
            notes.assert_like_fresh()


def test_a_newer_format_is_refused_and_the_table_stays_readable(new_cluster, text):
    cluster = new_cluster(ignore_checksum_failure="on")
    with Database.open(cluster) as db:
        version = Notes(db, text).create(100).info().format_version
        file = file_of(cluster, db, "notes_search")
    cluster.stop()
    data = bytearray(file.read_bytes())
    assert data[FORMAT_VERSION] == version.to_bytes(4, "little")
    data[FORMAT_VERSION] = (version + 1).to_bytes(4, "little")
    file.write_bytes(data)

    with Database.open(cluster.start()) as db:
        notes = Notes(db, text)
        for work in (notes.assert_agrees, lambda: notes.insert(1)):
            with raises("0A000", f"(?s)newer release.*format {version + 1}.*REINDEX"):
                work()
        assert db.value("SELECT count(*) FROM notes WHERE stars < 9") == 100
        db.execute("REINDEX INDEX notes_search")
        notes.assert_like_fresh()


def while_unmaintained(db, change):
    """Changes the table while Postgres is told to keep the index out of it."""
    mark = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 'notes_search'::regclass"
    db.execute(mark, [False])
    for statement in change:
        db.execute(statement)
    db.execute(mark, [True])


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (["INSERT INTO notes (body) VALUES ('fox')"], "missing from the index"),
        (["DELETE FROM notes WHERE id = 7", "VACUUM notes"], "no longer in the table"),
        (["DELETE FROM notes WHERE id > 200", "VACUUM notes"], "no longer in the table"),
    ],
)
def test_a_check_finds_rows_that_only_one_side_has(change, finding, db, text):
    notes = Notes(db, text).create(500)
    while_unmaintained(db, change)
    with raises("XX002", rf"Row \(\d+,\d+\).*{finding}"):
        notes.check()


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_check_finds_rows_whose_words_differ(is_logged, db):
    define = "CREATE OR REPLACE FUNCTION shown(text) RETURNS text IMMUTABLE RETURN $1 || '{}'"
    db.execute(define.format(" fox dog"))
    db.execute("CREATE TABLE t (body text); CREATE INDEX t_search ON t USING bm25 (shown(body))")
    db.execute("INSERT INTO t VALUES ('fox')")
    if not is_logged:
        db.execute("VACUUM t")
    db.execute("SELECT bm25_check('t_search')")
    db.execute(define.format(" dog dog"))
    db.execute("ALTER INDEX t_search SET (k1 = 1)")  # Postgres forgets the old expression
    with raises("XX002", "differs between the table and the index"):
        db.execute("SELECT bm25_check('t_search')")
