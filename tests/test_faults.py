"""An error or a crash at each step of a flush, a merge and a VACUUM loses no row and no page.

The last tests break one rule of the storage code each, to show that these checks can fail.
"""

import itertools
import re

import psycopg
import pytest
from harness import Database, raises
from harness.backends import paused, start_blocked
from harness.notes import Notes

WRITING = {"reserved", "writing", "written"}
REPLACING = WRITING | {"unlinked"}

# What to do, and the steps that it must pass.
WORK = {
    "insert": (lambda notes: notes.insert(120), REPLACING | {"sealed"}),
    "copy": (lambda notes: notes.copy(300), REPLACING | {"linked"}),
    "optimize": (Notes.optimize, REPLACING | {"merged"}),
    "vacuum": (Notes.vacuum, REPLACING | {"sweeping", "corrected"}),
}


def prepare(db, text):
    """A large segment with a few dead rows, small ones that are due to merge, and a log."""
    db.execute("DROP TABLE IF EXISTS notes")
    notes = Notes(db, text).create(300)
    db.execute(
        "INSERT INTO notes (body) SELECT string_agg('u' || n, ' ') FROM generate_series(1, 25000) n"
    )
    db.execute("REINDEX INDEX notes_search")
    for _ in range(2):
        notes.copy(100)
    notes.insert(20)
    db.execute("DELETE FROM notes WHERE id % 25 = 0")
    return notes


def fail_at(step, action, notes, work):
    """Returns the name of the step if it was reached, or for a crash just True."""
    notes.db.execute(f"SET bm25_test.fault = '{action} {step}'")
    try:
        work(notes)
    except psycopg.OperationalError:
        assert action == "crash"
        return True
    except psycopg.InternalError as error:
        [name] = re.findall(r'injected fault at step "(\w+)"', str(error))
        return name
    return None


def assert_errors_do_no_harm(name, connect, text, switch=""):
    work, expected_steps = WORK[name]
    steps = set()
    for step in itertools.count(1):
        with connect() as db:
            notes = prepare(db, text)
            db.execute(f"SET bm25_test.switch = '{switch}'")
            failed_step = fail_at(step, "error", notes, work)
            db.execute("RESET bm25_test.fault")
            notes.assert_like_fresh()
        if not failed_step:
            break
        steps.add(failed_step)
    assert steps >= expected_steps


@pytest.mark.parametrize("name", WORK)
def test_an_error_at_any_step(name, connect, text):
    assert_errors_do_no_harm(name, connect, text)


def test_an_error_at_any_step_when_the_list_of_segments_outgrows_the_metapage(connect, text):
    assert_errors_do_no_harm("optimize", connect, text, "overflow")


@pytest.mark.parametrize("name", WORK)
def test_a_crash_at_any_step(name, new_cluster, text):
    cluster = new_cluster(restart_after_crash="off", wal_consistency_checking="generic")
    work, expected_steps = WORK[name]
    for step in itertools.count(1):
        with Database.open(cluster) as db:
            notes = prepare(db, text)
            db.execute("CHECKPOINT")
            if not fail_at(step, "crash", notes, work):
                break
        with Database.open(cluster.restart()) as db:
            Notes(db, text).assert_like_fresh()
    assert step > len(expected_steps)


def test_failures_over_and_over_do_not_grow_the_file(db, text):
    notes = prepare(db, text)
    notes.vacuum()
    sizes = []
    for _ in range(5):
        assert fail_at("written", "error", notes, Notes.optimize)
        sizes.append(notes.info().bytes)
    assert len(set(sizes)) == 1


def test_a_transaction_cannot_commit_rows_whose_flush_failed(db, text):
    notes = prepare(db, text)
    with raises("40000", "Retry the transaction"):
        db.execute(
            """DO $$ BEGIN
                   INSERT INTO notes (body) SELECT body FROM notes;
                   PERFORM set_config('bm25_test.fault', 'error written', true);
                   BEGIN
                       PERFORM count(*) FROM notes WHERE body @@@ 'fox';
                   EXCEPTION WHEN OTHERS THEN NULL;
                   END;
               END $$"""
        )
    notes.assert_like_fresh()


def assert_a_merge_revives_no_row(connect, text, switch=""):
    notes = prepare(connect(), text)
    merger, vacuum = Notes(connect(), text), Notes(connect(), text)
    vacuum.db.execute(f"SET bm25_test.switch = '{switch}'")
    with paused(merger.db, "merged", merger.optimize, notes.db):
        job = start_blocked(vacuum.db, vacuum.vacuum, notes.db)
    job.result()
    notes.assert_like_fresh()


def test_a_vacuum_during_a_merge(connect, text):
    assert_a_merge_revives_no_row(connect, text)


def assert_an_open_search_keeps_its_pages(connect, text, switch=""):
    notes = prepare(connect(), text)
    finish_search = Notes(connect(), text).begin_search()
    notes.db.execute(f"SET bm25_test.switch = '{switch}'")
    for _ in range(3):
        notes.copy(300)
        notes.optimize()
    finish_search()


def test_merges_during_a_search(connect, text):
    assert_an_open_search_keeps_its_pages(connect, text)


def test_unlinking_the_inputs_of_a_merge_early_would_lose_rows(connect, text):
    with raises("XX002", "missing from the index"):
        assert_errors_do_no_harm("optimize", connect, text, "unlink_first")


def test_keeping_the_reservations_of_failed_writers_would_leak_pages(connect, text):
    with pytest.raises(AssertionError, match="pages are reserved"):
        assert_errors_do_no_harm("optimize", connect, text, "keep_reservations")


def test_a_vacuum_that_ignored_a_merge_would_leave_dead_rows(connect, text):
    with raises("XX002", "no longer in the table"):
        assert_a_merge_revives_no_row(connect, text, "ignore_claims")


def test_reusing_pages_at_once_would_pull_them_from_under_a_search(connect, text):
    with raises("XX002", "not the page that belongs there"):
        assert_an_open_search_keeps_its_pages(connect, text, "reuse_at_once")
