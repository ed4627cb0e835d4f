"""Inserts, transactions, VACUUM and DDL leave the index equal to its table."""

import pytest
from harness import Database, raises, wait_until
from harness.notes import ALL, EVERY_WAY, RANKED, Notes


@pytest.fixture
def notes(db, text):
    return Notes(db, text).create(1000)


def test_the_comparisons_in_these_tests_read_the_index(notes):
    plan = notes.db.plan(EVERY_WAY, {"query": "fox", "k": ALL})
    assert len(plan.nodes("Custom Scan")) == 3
    assert plan.uses("notes_search")


@pytest.mark.release
@pytest.mark.parametrize("kind", ["", "UNLOGGED", "TEMP"])
def test_vacuum_makes_scores_forget_any_history(kind, db, text, rng):
    notes = Notes(db, text).create(1500, kind)
    for _ in range(4):
        notes.copy(rng.randrange(1500))
        notes.insert(rng.randrange(200))
        db.execute(f"UPDATE notes SET body = body || ' {text.words(2)}' WHERE id % 17 = 3")
        db.execute(f"DELETE FROM notes WHERE id % {rng.choice([2, 7, 50])} = 1")
        notes.assert_like_fresh()


@pytest.mark.parametrize("rows", [1, 500])
def test_a_commit_is_searchable_at_once_and_a_rollback_never(rows, notes, connect, text):
    other = Notes(connect(), text)
    insert = f"INSERT INTO notes (body) SELECT %s || ' ' || body FROM notes LIMIT {rows}"
    for word, is_kept in [("kept", True), ("undone", False)]:
        with notes.db.transaction(force_rollback=not is_kept):
            notes.db.execute(insert, [word])
            assert other.matching(word) == []
            assert len(notes.matching(word)) == rows
            notes.db.execute(insert, [word])
        assert len(other.matching(word)) == 2 * rows * is_kept


@pytest.mark.parametrize("rows", [200, 3000])
def test_rows_that_take_the_slots_of_a_failed_batch_inherit_no_words(rows, notes):
    slots = "SELECT ctid FROM notes WHERE body = %s"
    insert = f"INSERT INTO notes (body) SELECT %s FROM generate_series(1, {rows})"
    with notes.db.transaction(force_rollback=True):
        notes.db.execute(insert, ["failed"])
        failed = notes.db.column(slots, ["failed"])
        assert len(notes.matching("failed")) == rows
    notes.vacuum()
    notes.db.execute(insert, ["heir"])

    assert set(failed) & set(notes.db.column(slots, ["heir"]))
    assert notes.matching("failed") == []
    assert len(notes.matching("heir")) == rows
    notes.assert_like_fresh()


def test_a_word_is_gone_with_its_last_row_and_the_end_of_the_table(notes):
    notes.db.execute("INSERT INTO notes (body) SELECT 'last' FROM generate_series(1, 5000)")
    notes.optimize()
    size = notes.db.value("SELECT pg_relation_size('notes')")
    notes.db.execute("DELETE FROM notes WHERE id > 1000")
    notes.vacuum()

    assert notes.db.value("SELECT pg_relation_size('notes')") < size
    assert notes.matching("last") == []
    notes.db.execute("DELETE FROM notes")
    notes.assert_like_fresh()
    assert notes.info().segments == 0


def test_updates_that_leave_the_indexed_columns_alone_add_nothing(notes):
    notes.db.execute("ALTER TABLE notes ADD seen int; DELETE FROM notes WHERE id % 2 = 0")
    notes.vacuum()
    for seen in range(3):
        notes.db.execute("UPDATE notes SET seen = %s WHERE id %% 100 = 1", [seen])
    assert notes.info().rows == 500
    notes.assert_like_fresh()


def test_rows_reach_every_index_that_a_statement_and_its_triggers_write(notes):
    notes.db.execute(
        """CREATE TABLE copies (body text);
           CREATE INDEX copies_search ON copies USING bm25 (body);
           CREATE FUNCTION keep_copy() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN
               INSERT INTO copies VALUES (NEW.body);
               IF NEW.id % 100 = 0 THEN
                   INSERT INTO notes (id, body) VALUES (1 - NEW.id, 'nested');
                   PERFORM count(*) FROM notes WHERE body @@@ 'nested';
               END IF;
               RETURN NEW;
           END $$;
           CREATE TRIGGER early BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION keep_copy();
           CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON notes INITIALLY DEFERRED
               FOR EACH ROW WHEN (NEW.id % 100 <> 0) EXECUTE FUNCTION keep_copy()"""
    )
    notes.copy(1000)

    assert len(notes.matching("nested")) == 10
    assert notes.db.value("SELECT rows FROM bm25_info('copies_search')") == 2010
    notes.db.execute("SELECT bm25_check('copies_search')")
    notes.assert_like_fresh()


def test_a_parallel_worker_finds_what_its_transaction_has_inserted(notes):
    force = (
        "force_parallel_mode" if notes.db.info.server_version < 160000 else "debug_parallel_query"
    )
    notes.db.execute(
        """CREATE FUNCTION found() RETURNS bigint[] PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN
               RETURN ARRAY[pg_backend_pid(), count(*)] FROM notes WHERE body @@@ 'fresh';
           END $$"""
    )
    with notes.db.settings(**{force: "on"}), notes.db.transaction():
        notes.db.execute("INSERT INTO notes (body) SELECT body || ' fresh' FROM notes")
        pid, count = notes.db.value("SELECT found()")
    assert pid != notes.db.info.backend_pid
    assert count == 1000


def test_savepoints_keep_and_drop_the_right_rows(notes, rng):
    def nest(depth):
        for _ in range(2):
            notes.copy(rng.choice([3, 200]))
            if rng.random() < 0.3:
                notes.assert_agrees()
            if depth:
                with notes.db.transaction(force_rollback=rng.random() < 0.5):
                    nest(depth - 1)

    with notes.db.transaction():
        nest(3)
    notes.assert_like_fresh()


def test_caught_errors_keep_and_drop_the_right_rows(notes):
    notes.db.execute(
        """DO $$ BEGIN FOR n IN 1..6 LOOP
               INSERT INTO notes (body) SELECT body || ' outer' FROM notes WHERE id <= 200;
               BEGIN
                   INSERT INTO notes (body) SELECT body || ' inner' FROM notes WHERE id <= 200;
                   IF n % 3 = 0 THEN PERFORM count(*) FROM notes WHERE body @@@ 'inner'; END IF;
                   PERFORM 1 / (n % 2);
               EXCEPTION WHEN division_by_zero THEN NULL;
               END;
           END LOOP; END $$"""
    )
    assert (len(notes.matching("outer")), len(notes.matching("inner"))) == (1200, 600)
    notes.assert_like_fresh()


def test_a_build_or_search_that_is_rolled_back_leaves_nothing_behind(notes):
    notices = []
    notes.db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    failing = "SELECT 1 / (id - id) FROM notes WHERE body @@@ %s"
    with notes.db.transaction():
        for change in ["REINDEX INDEX notes_search", "TRUNCATE notes", "ANALYZE notes"]:
            with raises("22012"), notes.db.transaction():
                notes.db.execute(change)
                notes.copy(300)
                notes.assert_agrees()
                notes.db.execute(failing, [notes.text.vocabulary[0]])
            notes.assert_agrees()
    assert notices == []
    notes.assert_like_fresh()


@pytest.mark.parametrize(
    "command",
    [
        "TRUNCATE notes",
        "REINDEX TABLE notes",
        "CLUSTER notes USING notes_pkey",
        "ALTER TABLE notes SET UNLOGGED",
        "ALTER TABLE notes ALTER stars TYPE bigint",
        "DROP INDEX notes_search; CREATE INDEX notes_search ON notes USING bm25 (body)",
    ],
)
@pytest.mark.parametrize("is_new", [False, True])
def test_a_rebuild_between_the_inserts_of_a_transaction(command, is_new, db, text):
    notes = Notes(db, text) if is_new else Notes(db, text).create(100)
    with db.transaction():
        if is_new:
            notes.create(100)
        notes.copy(300)
        db.execute(command)
        notes.copy(300)
    notes.assert_like_fresh()


@pytest.mark.parametrize(
    "command",
    [
        "TRUNCATE notes",
        "BEGIN; TRUNCATE notes; ROLLBACK",
        "VACUUM FULL notes",
        "CLUSTER notes USING notes_pkey",
        "REINDEX INDEX CONCURRENTLY notes_search",
    ],
)
def test_a_rebuild_by_another_session_is_noticed(command, notes, connect):
    notes.db.execute("DELETE FROM notes WHERE id % 3 = 0")
    notes.assert_agrees()
    connect().execute(command)
    notes.insert(100)
    notes.assert_like_fresh()


def test_a_temporary_table_that_each_commit_empties(db, text):
    db.execute("CREATE TEMP TABLE notes (id serial, body text, stars int) ON COMMIT DELETE ROWS")
    db.execute("CREATE INDEX notes_search ON notes USING bm25 (body)")
    notes = Notes(db, text)
    for _ in range(3):
        with db.transaction():
            notes.copy(300)
            notes.assert_agrees()
            notes.copy(300)
        assert notes.info().rows == 0


def test_upserts_in_bulk(notes):
    notes.db.execute(
        """INSERT INTO notes SELECT id + 500, body || ' upserted' FROM notes
           ON CONFLICT (id) DO UPDATE SET body = excluded.body"""
    )
    assert notes.matching("upserted") == list(range(501, 1501))
    notes.assert_like_fresh()


def test_a_row_too_long_for_the_log(notes):
    body = " ".join(f"u{n}" for n in range(50_000))
    key = notes.db.value("INSERT INTO notes (body) VALUES (%s) RETURNING id", [body])
    assert notes.matching("u49999") == [key]
    notes.assert_like_fresh()


def test_rows_without_words_are_kept_track_of(notes):
    notes.db.execute("INSERT INTO notes (body) SELECT NULL FROM generate_series(1, 5000)")
    notes.db.execute("INSERT INTO notes (body) VALUES (''), (NULL)")
    notes.assert_like_fresh()


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_refreshed_materialized_view(how, db):
    db.execute(
        """CREATE TABLE source AS SELECT id, 'old' AS body FROM generate_series(1, 2000) id;
           CREATE MATERIALIZED VIEW shown AS SELECT * FROM source;
           CREATE UNIQUE INDEX ON shown (id);
           CREATE INDEX shown_search ON shown USING bm25 (body);
           UPDATE source SET body = 'new' WHERE id > 500;
           SET enable_seqscan = off"""
    )
    count = "SELECT count(*) FROM shown WHERE body @@@ %s"
    assert db.value(count, ["new"]) == 0
    db.execute(f"REFRESH MATERIALIZED VIEW {how} shown")
    assert [db.value(count, [word]) for word in ("old", "new")] == [500, 1500]
    db.execute("SELECT bm25_check('shown_search')")


def test_a_parallel_vacuum_frees_space(notes):
    messages = []
    notes.db.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    notes.db.execute("CREATE INDEX second ON notes USING bm25 (body) WITH (positions = false)")
    notes.copy(5000)
    live_bytes = (
        "SELECT (bm25_info(name)).live_bytes FROM unnest('{notes_search,second}'::regclass[]) name"
    )
    before = notes.db.column(live_bytes)
    notes.db.execute("DELETE FROM notes WHERE id % 10 > 0; SET min_parallel_index_scan_size = 0")
    notes.db.execute("VACUUM (PARALLEL 2, VERBOSE) notes")

    assert any("launched 2 parallel vacuum workers" in message for message in messages)
    assert all(new < old / 2 for new, old in zip(notes.db.column(live_bytes), before, strict=True))
    notes.db.execute("SELECT bm25_check('second')")
    notes.assert_like_fresh()


@pytest.mark.parametrize("rows", [1, 300])
def test_serializable_transactions_cannot_both_add_what_neither_found(rows, notes, connect, text):
    first, second = notes, Notes(connect(), text)
    insert = f"INSERT INTO notes (body) SELECT body || ' claimed' FROM notes LIMIT {rows}"
    for session in (first, second):
        session.db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        assert session.matching("claimed") == []
    first.db.execute(insert)
    with raises("40001"):
        second.db.execute(insert)
        first.db.execute("COMMIT")
        second.db.execute("COMMIT")


def test_autovacuum_merges_a_table_that_only_grows(new_cluster, text):
    cluster = new_cluster(autovacuum="on", autovacuum_naptime=1)
    with Database.open(cluster) as db:
        notes = Notes(db, text).create(0)
        db.execute("ALTER TABLE notes SET (autovacuum_vacuum_insert_threshold = -1)")
        with db.transaction():
            notes.copy(300)
            notes.matching("any")
            notes.copy(300)
            assert notes.info().segments > 1
    with Database.open(cluster) as db:
        notes = Notes(db, text)
        wait_until(lambda: notes.info()[2:4] == (1, 0), "one segment and no pending rows")
        assert db.value("SELECT sum(autovacuum_count) FROM pg_stat_user_tables") == 0
        assert db.rows(RANKED, {"query": text.vocabulary[0], "k": 1})
