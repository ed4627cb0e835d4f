"""Searches, writes, merges and DDL at the same time, each held at its most awkward step."""

import pytest
from harness import raises
from harness.backends import paused, start_blocked
from harness.notes import Notes


@pytest.fixture
def session(connect, text):
    """session() opens a connection that fails if it has to wait for a lock, unless told it may."""

    def open_session(may_wait=False):
        db = connect()
        db.execute(f"SET lock_timeout = {0 if may_wait else 1000}")
        return Notes(db, text)

    return open_session


@pytest.fixture
def notes(session):
    notes = session().create(2000)
    notes.copy(500)
    notes.insert(10)
    return notes


def test_open_searches_hold_up_no_writer_and_keep_their_rows(notes, session):
    searches = []
    for _ in range(3):
        searches.append(session().begin_search())
        notes.insert(200)
        notes.db.execute("UPDATE notes SET body = body || ' more' WHERE id % 2 = 0")
        notes.db.execute("VACUUM notes")
        notes.optimize()
    for finish in searches:
        finish()
    notes.assert_like_fresh()


@pytest.mark.parametrize("step", ["reserved", "writing", "written", "unlinked"])
@pytest.mark.parametrize("work", ["optimize", "vacuum", "insert"])
def test_nobody_waits_for_a_flush_or_a_merge(work, step, notes, session):
    notes.db.execute("DELETE FROM notes WHERE id % 3 = 0")
    slow = session(may_wait=True)
    run = {"optimize": slow.optimize, "vacuum": slow.vacuum, "insert": lambda: slow.insert(200)}
    with paused(slow.db, step, run[work], notes.db):
        notes.insert(300)
        notes.copy(500)
        notes.assert_agrees()
        notes.check()
        assert notes.info().pending_rows < 300
    notes.assert_like_fresh()


def test_rows_added_during_a_vacuum_survive_it(notes, session):
    notes.db.execute("DELETE FROM notes WHERE id % 3 = 0")
    vacuum = session(may_wait=True)
    with paused(vacuum.db, "sweeping", vacuum.vacuum, notes.db):
        notes.insert(300)
        notes.optimize()
    assert notes.info().rows == notes.db.value("SELECT count(*) FROM notes")
    notes.assert_like_fresh()


@pytest.mark.parametrize("step", ["written", "sweeping"])
def test_a_concurrent_build_gets_the_rows_written_meanwhile(step, notes, session):
    builder, command = session(may_wait=True).db, "REINDEX INDEX CONCURRENTLY notes_search"
    with paused(builder, step, lambda: builder.execute(command), notes.db):
        notes.insert(100)
        notes.copy(500)
        notes.db.execute("UPDATE notes SET body = body || ' more' WHERE id % 5 = 0")
    notes.assert_like_fresh()


@pytest.mark.parametrize(
    "command",
    ["REINDEX INDEX", "REINDEX INDEX CONCURRENTLY", "DROP INDEX", "DROP INDEX CONCURRENTLY"],
)
def test_ddl_waits_for_a_running_optimize(command, notes, session):
    optimizer, ddl = session(may_wait=True), session(may_wait=True).db
    with paused(optimizer.db, "writing", optimizer.optimize, notes.db):
        job = start_blocked(ddl, lambda: ddl.execute(f"{command} notes_search"), notes.db)
        assert not job.done()
    job.result()
    notes.db.execute("CREATE INDEX IF NOT EXISTS notes_search ON notes USING bm25 (body)")
    notes.assert_like_fresh()


def test_optimize_waits_for_ddl_and_then_leaves_the_old_file_alone(notes, session):
    optimizer = session(may_wait=True)
    optimizer.assert_agrees()
    with notes.db.transaction():
        notes.db.execute("REINDEX INDEX notes_search")
        notes.copy(500)
        job = start_blocked(optimizer.db, optimizer.optimize, notes.db)
    job.result()
    assert notes.info().segments == 1
    notes.assert_like_fresh()

    with notes.db.transaction():
        notes.db.execute("DROP INDEX notes_search")
        job = start_blocked(optimizer.db, optimizer.optimize, notes.db)
    with raises("42704", "does not exist"):
        job.result()


def test_optimize_refuses_an_index_that_is_being_dropped(notes, session):
    ddl = session(may_wait=True).db
    with notes.db.transaction():
        notes.db.execute("LOCK notes IN ACCESS SHARE MODE")
        job = start_blocked(
            ddl, lambda: ddl.execute("DROP INDEX CONCURRENTLY notes_search"), notes.db
        )
        with raises("55000", "not valid"):
            session().optimize()
    job.result()


def test_an_upsert_that_loses_a_race_leaves_no_row_behind(notes, session):
    notes.db.execute(
        """ALTER TABLE notes ADD code int;
           CREATE FUNCTION linger(body text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
               IF body = 'loser' THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
               RETURN 0;
           END $$;
           CREATE INDEX ON notes (linger(body));
           CREATE UNIQUE INDEX ON notes (code);
           SELECT pg_advisory_lock(1)"""
    )
    loser = session(may_wait=True)
    upsert = "INSERT INTO notes (body, code) VALUES (%s, 1) ON CONFLICT (code) DO NOTHING"
    with loser.db.transaction():
        loser.copy(300)  # enough that further rows are held in memory
        job = start_blocked(loser.db, lambda: loser.db.execute(upsert, ["loser"]), notes.db)
        notes.db.execute(upsert, ["winner"])
        notes.db.execute("SELECT pg_advisory_unlock(1)")
        assert job.result().rowcount == 0
        notes.vacuum()
    assert notes.matching("loser") == []
    notes.assert_like_fresh()
