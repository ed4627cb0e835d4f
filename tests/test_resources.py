"""Memory, space and work stay bounded, and long jobs report their progress and can be stopped."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from harness import Database, raises, wait_until
from harness.backends import cpu_seconds, megabytes, paused
from harness.notes import RANKED, Notes
from harness.searching import scans

# 750,000 different words, and some that recur.
WIDE_TABLE = """
    CREATE TABLE wide AS
    SELECT n AS id, string_agg('w' || 5 * n + i || ' r' || n * i % 5000, ' ') AS body
    FROM generate_series(1, 150000) n, generate_series(0, 4) i GROUP BY n"""
WIDE_INDEX = "CREATE INDEX wide_search ON wide USING bm25 (body)"


def peak_growth(cluster, statement):
    """In megabytes, on a new connection."""
    with Database.open(cluster) as db:
        db.execute("LOAD 'bm25'; SELECT count(*) FROM wide")
        before = megabytes(db, "VmHWM")
        db.execute(statement)
        return megabytes(db, "VmHWM") - before


def test_a_large_vocabulary_takes_no_more_memory_than_is_allowed(new_cluster):
    cluster = new_cluster(
        shared_buffers="1MB", maintenance_work_mem="8MB", max_parallel_workers_per_gather=0
    )
    with Database.open(cluster) as db:
        db.execute(WIDE_TABLE)
    # Beyond the setting there are WAL and shared buffers, catalog caches and our own code.
    for statement in [
        WIDE_INDEX,
        "INSERT INTO wide SELECT -id, replace(body, 'w', 'v') FROM wide WHERE id <= 50000",
        "SELECT bm25_optimize('wide_search')",
        "DELETE FROM wide WHERE id = 7",
        "VACUUM (INDEX_CLEANUP ON) wide",
    ]:
        assert peak_growth(cluster, statement) < 8 + 12, statement
    with Database.open(cluster) as db:
        assert db.rows("SELECT rows, segments FROM bm25_info('wide_search')") == [(199_999, 1)]
        assert db.column("SELECT id FROM wide WHERE body @@@ 'w35 v35 w40' ORDER BY id") == [-7, 8]


def assert_stops_early(db, statement):
    """Counts CPU time, which a busy machine does not add to."""

    def cost(timeout):
        start = cpu_seconds(db)
        with db.transaction(force_rollback=True):
            db.execute(f"SET LOCAL statement_timeout = {timeout}")
            with raises("57014") if timeout else contextlib.nullcontext():
                db.execute(statement)
        return cpu_seconds(db) - start

    whole = cost(0)
    assert whole > 0.15, "the statement is too quick to show anything"
    for share in (0.05, 0.3):
        assert cost(round(1000 * share * whole)) < (share + 0.4) * whole


def test_builds_checks_merges_and_searches_can_be_cancelled(db):
    db.execute(f"{WIDE_TABLE}; SET max_parallel_maintenance_workers = 0; SET enable_seqscan = off")
    assert_stops_early(db, WIDE_INDEX)
    db.execute(WIDE_INDEX)
    assert_stops_early(db, "SELECT bm25_check('wide_search')")
    words = " ".join(f"r{n}" for n in range(300))
    assert_stops_early(
        db,
        f"""SELECT id FROM wide WHERE body @@@ '{words}'
            ORDER BY bm25_score(body, '{words}') DESC LIMIT 100000""",
    )

    db.execute("INSERT INTO wide VALUES (0, 'fox')")
    with raises("57014"), db.settings(statement_timeout=50):
        db.execute("SELECT bm25_optimize('wide_search')")
    assert db.value("SELECT segments + pending_rows FROM bm25_info('wide_search')") == 2


def test_vacuum_sleeps_in_the_index_as_its_cost_limit_asks_and_can_be_cancelled(db, connect, text):
    notes, observer = Notes(db, text).create(3000), connect()
    notes.copy(3000)
    db.execute("ALTER TABLE notes DROP CONSTRAINT notes_pkey")
    db.execute("VACUUM (FREEZE, INDEX_CLEANUP OFF) notes")
    is_asleep = """SELECT FROM pg_stat_progress_vacuum JOIN pg_stat_activity USING (pid)
                   WHERE pid = %s AND phase ~ 'indexes' AND wait_event = 'VacuumDelay'"""
    pid = db.info.backend_pid
    with db.settings(vacuum_cost_delay=100, vacuum_cost_limit=2), ThreadPoolExecutor() as pool:
        job = pool.submit(db.execute, "VACUUM notes")
        wait_until(lambda: job.done() or observer.rows(is_asleep, [pid]), "VACUUM to sleep")
        observer.execute("SELECT pg_cancel_backend(%s)", [pid])
        with raises("57014"):
            job.result()
    notes.assert_like_fresh()


@pytest.mark.parametrize("available", [0, 1, 3])
@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_build_with_little_memory_and_any_number_of_workers(how, available, db, text):
    notes = Notes(db, text).create(3000)
    db.execute("DROP INDEX notes_search; ALTER TABLE notes SET (parallel_workers = 3)")
    db.execute("INSERT INTO notes (body) SELECT body FROM notes, generate_series(1, 4)")
    with db.settings(
        maintenance_work_mem="1MB",
        max_parallel_maintenance_workers=3,
        max_parallel_workers=available,
    ):
        db.execute(f"CREATE INDEX {how} notes_search ON notes USING bm25 (body, stars)")
    assert (notes.info().rows, notes.info().segments) == (15_000, 1)
    assert notes.info().live_bytes == notes.info().bytes
    notes.assert_like_fresh()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_build_reports_its_progress(workers, db, connect, text):
    Notes(db, text).create(3000)
    db.execute(f"ALTER TABLE notes SET (parallel_workers = {workers})")
    observer = connect()
    with paused(db, "written", lambda: db.execute("REINDEX INDEX notes_search"), observer):
        progress = observer.rows(
            """SELECT phase, tuples_done, blocks_total > 0 FROM pg_stat_progress_create_index
               WHERE datname = current_database()"""
        )
    assert progress == [("building index: writing segments", 3000, True)]


@pytest.mark.parametrize(
    "search",
    [
        "SELECT id FROM notes WHERE body @@@ 'fox'",
        "SELECT count(*) FROM notes WHERE body @@@ 'fox'",
        "SELECT id FROM notes ORDER BY body <@> 'fox' LIMIT 3",
        "SELECT id FROM notes WHERE body @@@ 'fox' ORDER BY bm25_score(body, 'fox') DESC LIMIT 3",
        "SELECT stars, count(*) FROM notes WHERE body @@@ 'fox' GROUP BY stars",
    ],
)
def test_a_search_counts_as_a_scan_of_the_index(search, db, text):
    Notes(db, text).create(500)
    counted = "SELECT pg_stat_get_xact_numscans('notes_search'::regclass)"
    with db.transaction():
        before = db.value(counted)
        db.execute(search)
        assert db.value(counted) == before + 1
        assert len(scans(db, search)) == 1
        assert db.value(counted) == before + 2


def test_one_row_commits_keep_the_index_compact_and_never_rewrite_much(new_cluster, text):
    with Database.open(new_cluster()) as db:
        notes = Notes(db, text).create(5000)
        db.execute("INSERT INTO notes (body) SELECT body FROM notes, generate_series(1, 20)")
        notes.optimize()
        large = notes.info().live_bytes
        db.execute(
            """CREATE PROCEDURE write_rows(INOUT most_wal numeric) LANGUAGE plpgsql AS $$
               DECLARE start pg_lsn;
               BEGIN FOR n IN 1..20000 LOOP
                   start := pg_current_wal_insert_lsn();
                   INSERT INTO notes (body) SELECT body FROM notes WHERE id = n;
                   COMMIT;
                   most_wal := greatest(most_wal, pg_current_wal_insert_lsn() - start);
               END LOOP; END $$"""
        )
        assert db.value("CALL write_rows(0)") < large / 2
        info = notes.info()
        assert info.segments <= 12
        assert info.pending_rows < 500
        notes.assert_agrees()


def test_the_size_levels_off_when_every_row_is_replaced_again_and_again(db, text):
    notes = Notes(db, text).create(10_000)
    fresh, sizes = notes.info().bytes, []
    for _ in range(10):
        db.execute("UPDATE notes SET stars = stars + 1")
        notes.vacuum()
        sizes.append(notes.info().bytes)
    assert sizes[-1] < min(1.1 * sizes[4], 3 * fresh), (fresh, sizes)


def test_a_few_old_rows_do_not_cost_another_copy_of_the_index(db, text):
    """VACUUM passes over a page that is pinned, so some can outlast an update of every row."""
    notes = Notes(db, text).create(10_000)
    fresh = notes.info().bytes
    for half in (0, 1):
        db.execute("UPDATE notes SET stars = stars + 1 WHERE id %% 2 = %s AND id > 3", [half])
    notes.vacuum()
    assert notes.info().bytes < 2.8 * fresh


def test_one_huge_insert_reuses_what_its_merges_free(db, text):
    notes = Notes(db, text).create(2000)
    db.execute("SET maintenance_work_mem = '1MB'")
    db.execute("INSERT INTO notes (body) SELECT body FROM notes, generate_series(1, 50)")
    info = notes.info()
    assert info.bytes < 2 * info.live_bytes


def test_an_idle_transaction_does_not_make_each_vacuum_copy_the_index(db, connect, text):
    notes = Notes(db, text).create(50_000)
    fresh = notes.info().bytes
    connect().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM notes")
    for round_ in range(10):
        db.execute("UPDATE notes SET stars = 9 WHERE id %% 5000 = %s", [round_])
        with db.transaction(force_rollback=True):
            notes.insert(10)
        db.execute("VACUUM (INDEX_CLEANUP ON) notes")
    assert notes.info().bytes < 2 * fresh, "that is a whole copy"


def test_the_memory_of_a_busy_connection_levels_off(db, text):
    notes = Notes(db, text).create(1000)
    db.execute(
        """CREATE PROCEDURE work() LANGUAGE plpgsql AS $$
           DECLARE words text;
           BEGIN FOR n IN 1..1000 LOOP
               UPDATE notes SET stars = stars + 1 WHERE id = n RETURNING left(body, 20) INTO words;
               PERFORM id FROM notes WHERE body @@@ words ORDER BY body <@> words LIMIT 10;
               BEGIN
                   PERFORM 1 / (id - id) FROM notes WHERE body @@@ words;
               EXCEPTION WHEN division_by_zero THEN NULL;
               END;
               COMMIT;
           END LOOP; END $$"""
    )
    search = {"query": " ".join(text.vocabulary[:300]), "k": 1000}

    def memory_after_a_round():
        db.execute("CALL work()")
        for timeout in [1, 2, 3] * 10:
            with contextlib.suppress(psycopg.errors.QueryCanceled), db.transaction():
                db.execute(f"SET LOCAL statement_timeout = {timeout}")
                db.execute(RANKED, search)
                db.execute("UPDATE notes SET stars = 0")
                raise psycopg.Rollback
        notes.vacuum()
        return megabytes(db, "RssAnon")

    memory = [memory_after_a_round() for _ in range(5)]
    assert memory[-1] < max(memory[:2]) + 2, memory
