"""The background worker that takes merges off rapid inserts."""

import pytest
from harness import Database, wait_until
from harness.notes import Notes

MERGERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'bm25 merger'"
STARTED = 'starting background worker process "bm25'
# Long rows, so that logs fill quickly even on a slow machine.
BURST = """DO $$ BEGIN FOR n IN 1..40 LOOP
               INSERT INTO notes (body) VALUES ('{}'); COMMIT;
           END LOOP; END $$"""


def burst(notes):
    notes.db.execute(BURST.format(" ".join(notes.text.vocabulary[:400])))


def write_until_a_merger_runs(notes):
    wait_until(lambda: burst(notes) or notes.db.column(MERGERS), "a merger")


@pytest.fixture
def start(new_cluster, cleanup, text):
    """start(**settings) returns a server of the test's own, and its table."""

    def start_server(**settings):
        cluster = new_cluster(log_min_messages="debug1", **settings)
        db = cleanup.enter_context(Database.open(cluster))
        return cluster, Notes(db, text, mergers=True).create(100)

    return start_server


@pytest.mark.release
def test_it_comes_for_rapid_inserts_and_leaves_the_index_compact(start):
    cluster, notes = start()
    write_until_a_merger_runs(notes)
    for _ in range(20):
        burst(notes)
    wait_until(lambda: not notes.db.column(MERGERS), "the merger to leave")

    assert STARTED in cluster.log_text()
    assert notes.info().segments <= 6
    assert "exit code 1" not in cluster.log_text()
    notes.assert_like_fresh()


def test_inserts_carry_on_while_it_is_stuck(start):
    cluster, notes = start()
    notes.db.execute("ALTER DATABASE postgres SET bm25_test.fault = 'pause written'")
    with Database.open(cluster) as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        is_stuck = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        wait_until(lambda: burst(notes) or notes.db.rows(is_stuck), "the merger to stop")
        for _ in range(30):
            burst(notes)
        info = notes.info()
        assert info.pending_rows < 150
        assert info.segments <= 20
        notes.assert_agrees()
    wait_until(lambda: not notes.db.column(MERGERS), "the merger to leave")
    notes.assert_like_fresh()


def test_inserts_carry_on_when_it_fails(start):
    cluster, notes = start()
    notes.db.execute("ALTER DATABASE postgres SET bm25_test.fault = 'error written'")
    wait_until(lambda: burst(notes) or "injected fault" in cluster.log_text(), "its failure")
    notes.db.execute("ALTER DATABASE postgres RESET ALL")
    wait_until(lambda: not notes.db.column(MERGERS), "the merger to leave")
    notes.assert_like_fresh()


@pytest.mark.parametrize("command", ["DROP TABLE notes", "TRUNCATE notes", "REINDEX TABLE notes"])
def test_it_makes_way_for_ddl(command, start):
    cluster, notes = start()
    write_until_a_merger_runs(notes)
    notes.db.execute(command)
    wait_until(lambda: not notes.db.column(MERGERS), "the merger to leave")
    assert "exit code 1" not in cluster.log_text()
    if "DROP" not in command:
        notes.assert_like_fresh()


@pytest.mark.parametrize("setting", ["bm25.max_mergers", "max_worker_processes"])
def test_with_none_allowed_inserts_do_the_work(setting, start):
    cluster, notes = start(**{setting: 0})
    for _ in range(20):
        burst(notes)
    assert STARTED not in cluster.log_text()
    assert notes.info().segments <= 12
    notes.assert_like_fresh()


def test_no_more_serve_than_are_allowed(start):
    _, notes = start(**{"bm25.max_mergers": 1})
    notes.db.execute("CREATE INDEX ON notes USING bm25 (body) WITH (positions = false)")
    serving = f"""SELECT count(*) FROM pg_locks
                  WHERE pid IN ({MERGERS}) AND locktype = 'tuple' AND relation = 0"""
    wait_until(lambda: burst(notes) or notes.db.value(serving), "a merger")
    for _ in range(10):
        burst(notes)
        assert notes.db.value(serving) <= 1
