"""Crash recovery, standbys and subscribers."""

import psycopg
import pytest
from harness import Database, raises, wait_until
from harness.notes import RANKED, Notes


@pytest.fixture
def primary(new_cluster):
    return new_cluster(wal_consistency_checking="generic", max_prepared_transactions=1)


@pytest.fixture
def notes(primary, text):
    with Database.open(primary) as db:
        yield Notes(db, text).create(1500)


def test_a_crash_empties_an_unlogged_index_and_keeps_its_settings(primary):
    with Database.open(primary) as db:
        db.execute(
            """CREATE UNLOGGED TABLE drafts AS SELECT 'Haus' AS body;
               CREATE INDEX drafts_search ON drafts USING bm25 (body) WITH (language = 'german')"""
        )
    primary.kill()
    with Database.open(primary.start()) as db:
        assert db.rows("SELECT rows, language FROM bm25_info('drafts_search')") == [(0, "german")]
        db.execute("INSERT INTO drafts VALUES ('Häuser'); SET enable_seqscan = off")
        assert db.column("SELECT body FROM drafts WHERE body @@@ 'Haus'") == ["Häuser"]


def test_an_index_built_without_wal_survives_a_crash(new_cluster, text):
    cluster = new_cluster(wal_level="minimal", max_wal_senders=0, wal_skip_threshold=0)
    with Database.open(cluster) as db, db.transaction():
        Notes(db, text).create(1000).copy(500)
    cluster.kill()
    with Database.open(cluster.start()) as db:
        Notes(db, text).assert_like_fresh()


def test_a_prepared_transaction_survives_a_crash_and_a_vacuum(primary, notes, text):
    notes.db.execute("BEGIN")
    notes.copy(500)
    notes.db.execute("PREPARE TRANSACTION 'load'")
    primary.kill()
    with Database.open(primary.start()) as db:
        notes = Notes(db, text)
        notes.vacuum()
        db.execute("COMMIT PREPARED 'load'")
        notes.assert_like_fresh()
        assert notes.info().rows == 2000


@pytest.mark.release
def test_a_standby_follows_and_can_be_promoted(primary, notes, new_standby, text):
    standby = new_standby(primary)
    notes.db.execute("CREATE UNLOGGED TABLE drafts (body text)")
    notes.db.execute("CREATE INDEX drafts_search ON drafts USING bm25 (body)")
    search = {"query": text.query(), "k": 10}
    with Database.open(standby) as db:
        replica = Notes(db, text)
        for change in ["DELETE FROM notes WHERE id % 9 = 0", "VACUUM notes", "REINDEX TABLE notes"]:
            notes.insert(100)
            notes.db.execute(change)
            standby.catch_up(primary)
            assert db.rows(RANKED, search) == notes.db.rows(RANKED, search)
            replica.check()
        with raises("25006"):
            replica.optimize()
        with raises("0A000", "unlogged"):
            db.execute("SELECT bm25_info('drafts_search')")

        standby.promote()
        replica.copy(500)
        replica.assert_like_fresh()
        db.execute("INSERT INTO drafts VALUES ('fox'); SELECT bm25_check('drafts_search')")


def search_while_pages_are_reused(primary, notes, standby):
    """Nothing dies in the table, so that only the index can be in conflict with the search."""
    with Database.open(standby) as reader:
        finish_search = Notes(reader, notes.text).begin_search()
        if reader.value("SHOW hot_standby_feedback") == "on":
            has_reported = "SELECT count(backend_xmin) FROM pg_stat_replication"
            wait_until(lambda: notes.db.value(has_reported), "the standby's feedback")
        for _ in range(3):
            notes.copy(300)
            notes.optimize()
        standby.catch_up(primary)
        finish_search()


def test_feedback_keeps_the_pages_of_a_search_on_a_standby(primary, notes, new_standby):
    standby = new_standby(primary, hot_standby_feedback="on", max_standby_streaming_delay=0)
    search_while_pages_are_reused(primary, notes, standby)


def test_without_feedback_the_search_is_cancelled(primary, notes, new_standby):
    standby = new_standby(primary, max_standby_streaming_delay=0)
    with pytest.raises(psycopg.OperationalError):
        search_while_pages_are_reused(primary, notes, standby)
    assert "conflict with recovery" in standby.log_text()


def test_a_standby_that_was_not_warned_would_read_reused_pages(primary, notes, new_standby):
    standby = new_standby(primary, max_standby_streaming_delay=0)
    notes.db.execute("SET bm25_test.switch = 'ignore_standbys'")
    with raises("XX002", "not the page that belongs there"):
        search_while_pages_are_reused(primary, notes, standby)


def test_a_subscriber_indexes_toasted_text(new_cluster, text):
    publisher, subscriber = new_cluster(wal_level="logical"), new_cluster()
    long_body = "INSERT INTO notes (body) VALUES (%s)"
    with Database.open(publisher) as source, Database.open(subscriber) as target:
        sent, received = Notes(source, text).create(500), Notes(target, text).create(0)
        source.execute(long_body, [text.words(20_000)])
        source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        address = psycopg.sql.quote(publisher.conninfo())
        target.execute(f"CREATE SUBSCRIPTION copy CONNECTION {address} PUBLICATION everything")
        is_copied = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
        wait_until(lambda: target.value(is_copied), "the first copy")

        source.execute(long_body, [text.words(20_000)])
        sent.copy(500)
        source.execute("UPDATE notes SET stars = 9")  # sends no text that is stored out of line
        source.execute("INSERT INTO notes (body) VALUES ('finished')")
        wait_until(lambda: received.matching("finished"), "replication")

        assert target.value("SELECT count(*) FROM notes WHERE stars = 9") == 1002
        received.assert_like_fresh()
