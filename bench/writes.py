"""The suites that write, each to its own copy of the main database."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from .client import prepare
from .corpus import COLUMNS, Corpus
from .engines import OURS
from .server import SCRATCH, Connection, copy_rows, index_megabytes
from .trial import Trial
from .workloads import SHORT

INSERT = f"INSERT INTO docs ({COLUMNS}) VALUES ($1, $2, $3, $4, $5)"
WRITTEN_ROWS = 100_000
COPIES = 3
STEADY_COMMITS_A_SECOND = 1000
UPDATE_ROUNDS = 10


def writes(trial: Trial) -> None:
    corpus = trial.server.corpus
    rows = min(WRITTEN_ROWS, len(corpus))
    inserted, copied, steady = (len(corpus) + n * rows for n in (0, 1, 1 + COPIES))

    with trial.server.scratch_copy() as writer, trial.connect(SCRATCH) as reader:
        trial.search("writes/fresh", SHORT, reader)
        with _steady_writer(writer, corpus, steady):
            trial.search("writes/beside-writer", SHORT, reader, beside_writer=True)

        insert = prepare(writer, INSERT)
        times = [insert(_values(row)).milliseconds for row in corpus.rows(range(inserted, copied))]
        trial.record("writes/inserts-a-second", 1000 * rows / sum(times))
        trial.record("writes/slowest-insert-ms", max(times))
        trial.search("writes/after-inserts", SHORT, reader)

        batches = [b"".join(corpus.rows(range(n, n + rows))) for n in range(copied, steady, rows)]
        start = time.perf_counter()
        for batch in batches:
            copy_rows(writer, batch)
        trial.record("writes/copied-a-second", COPIES * rows / (time.perf_counter() - start))


def updates(trial: Trial) -> None:
    """Whether our index stops growing when every row is replaced again and again."""
    if trial.engine is not OURS:
        return
    with trial.server.scratch_copy() as connection:
        trial.record("updates/megabytes-0", index_megabytes(connection))
        for round_ in range(1, UPDATE_ROUNDS + 1):
            connection.execute("UPDATE docs SET stars = stars + 1")
            connection.execute("VACUUM docs")
            trial.record(f"updates/megabytes-{round_}", index_megabytes(connection))
        trial.search("updates/after-updates", SHORT, connection)


@contextmanager
def _steady_writer(connection: Connection, corpus: Corpus, first_row: int) -> Iterator[None]:
    done = threading.Event()

    def write() -> None:
        insert = prepare(connection, INSERT)
        start = time.monotonic()
        for commits, row in zip(count(1), corpus.rows(range(first_row, 2**31 - 1))):
            insert(_values(row))
            if done.wait(start + commits / STEADY_COMMITS_A_SECOND - time.monotonic()):
                return

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            time.sleep(1)  # so that even the quickest searches meet a second's worth of new rows
            yield
        finally:
            done.set()
            writer.result()


def _values(row: bytes) -> list[bytes]:
    return row.rstrip(b"\n").split(b"\t")
