"""Writers, readers, VACUUM, merges and a standby together, with SIGKILL at random moments.

KILLS sets how many rounds there are. SEED fixes what is asked for, though not how it interleaves.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from harness import Database
from harness.notes import Notes

KILLS = int(os.environ.get("KILLS", "4"))
WRITERS = 3
ROWS_A_WRITER = 1500
IN_EVERY_ROW = "note"
UPSERT = """INSERT INTO notes (id, body) SELECT * FROM unnest(%s::int[], %s::text[])
            ON CONFLICT (id) DO UPDATE SET body = excluded.body"""


class Writer:
    """Changes rows that no other writer does, and remembers what it was told is committed."""

    def __init__(self, number, rng, text):
        self.keys = range(number * ROWS_A_WRITER, (number + 1) * ROWS_A_WRITER)
        self.rng, self.text = random.Random(rng.random()), text
        self.acknowledged, self.in_doubt = {}, {}

    def write(self, notes):
        keys = self.rng.sample(self.keys, self.rng.choice([1] * 20 + [30, 30, 400]))
        how = self.rng.choice(["delete", "upsert", "upsert", "copy", "copy"])
        is_undone = self.rng.random() < 0.1
        bodies = [f"{IN_EVERY_ROW} {self.text.words(1, 40)}" for _ in keys]
        changes = dict.fromkeys(keys) if how == "delete" else dict(zip(keys, bodies, strict=True))
        self.in_doubt = {} if is_undone else changes
        with notes.db.transaction(force_rollback=is_undone):
            if how == "upsert":
                notes.db.execute(UPSERT, [keys, bodies])
            else:
                notes.db.execute("DELETE FROM notes WHERE id = ANY (%s)", [keys])
            if how == "copy":
                notes.db.load("notes (id, body)", changes.items())
        self.acknowledged |= self.in_doubt
        self.in_doubt = {}

    def assert_found_in(self, found):
        """The transaction that a kill cut off may have committed or not, but only as a whole."""
        if all(found.get(key) == body for key, body in self.in_doubt.items()):
            self.acknowledged |= self.in_doubt
        self.in_doubt = {}
        assert [found.get(key) for key in self.keys] == list(map(self.acknowledged.get, self.keys))


def repeat(cluster, text, work, is_killing, is_ending):
    """Works until the round ends. Returns how often that succeeded."""
    done = 0
    while not is_killing.is_set():
        try:
            with Database.open(cluster) as db:
                notes = Notes(db, text, mergers=True)
                while not is_ending.is_set():
                    work(notes)
                    done += 1
        except psycopg.OperationalError as error:
            # A conflict that ends an idle connection may reach us only as a closed socket.
            is_standby = (cluster.data / "standby.signal").exists()
            is_conflict = is_standby and error.sqlstate in (None, "40001", "40P01")
            assert is_killing.is_set() or is_conflict, error
    return done


def occasionally(work):
    return lambda notes: (work(notes), time.sleep(0.2))


@pytest.mark.timeout(120 + 60 * KILLS)
def test_soak(new_cluster, new_standby, rng, text):
    primary = new_cluster(shared_buffers="4MB", max_wal_size="64MB", wal_keep_size="256MB")
    with Database.open(primary) as db:
        Notes(db, text).create(0)
    standby = new_standby(primary, max_standby_streaming_delay=50, wal_retrieve_retry_interval=50)
    writers = [Writer(number, rng, text) for number in range(WRITERS)]
    jobs = [("transactions", primary, writer.write) for writer in writers] + [
        ("comparisons on the primary", primary, Notes.assert_agrees),
        ("comparisons on the standby", standby, Notes.assert_agrees),
        ("vacuums", primary, occasionally(lambda notes: notes.db.execute("VACUUM notes"))),
        ("optimizations", primary, occasionally(Notes.optimize)),
    ]
    totals = Counter()

    for round_ in range(KILLS):
        is_killing, is_ending = threading.Event(), threading.Event()
        victims = [primary, standby] if round_ % 3 == 2 else [primary]
        with ThreadPoolExecutor(len(jobs)) as pool:
            running = [
                pool.submit(repeat, job[1], text, job[2], is_killing, is_ending) for job in jobs
            ]
            time.sleep(rng.uniform(0.5, 3))
            is_killing.set()
            for victim in victims:
                victim.kill()
            is_ending.set()
        for (name, _, _), job in zip(jobs, running, strict=True):
            totals[name] += job.result()
        standby.configure({"hot_standby_feedback": rng.choice(["on", "off"])})
        for victim in victims:
            victim.start()

        standby.catch_up(primary)
        for cluster in (primary, standby):
            with Database.open(cluster) as db:
                Notes(db, text).check()
                found = dict(
                    db.rows("SELECT id, body FROM notes WHERE body @@@ %s", [IN_EVERY_ROW])
                )
            for writer in writers:
                writer.assert_found_in(found)

    standby.promote()
    for cluster in (primary, standby):
        with Database.open(cluster) as db:
            Notes(db, text).assert_like_fresh()
        assert "terminated by signal" not in cluster.log_text()
    print(f"{KILLS} kills:", dict(totals))
    assert all(totals[name] for name, _, _ in jobs), totals
