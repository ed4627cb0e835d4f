"""Watching and holding up the server process behind a connection."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from scripts.cluster import wait_until

from .database import Database


def megabytes(db: Database, measure: str) -> float:
    """A line of the process's status, such as VmHWM (its peak) or RssAnon (its own, now)."""
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.findall(rf"{measure}:\s*(\d+)", status)[0]) / 1024


def cpu_seconds(db: Database) -> float:
    return sum(psutil.Process(db.info.backend_pid).cpu_times()[:2])


def start_blocked(db: Database, work: Callable[[], object], observer: Database) -> Future[object]:
    """Starts `work`, which uses `db`, and returns once it waits for a lock or has ended."""
    pid, pool = db.info.backend_pid, ThreadPoolExecutor(1)
    job = pool.submit(work)
    is_waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %s AND NOT granted)"
    wait_until(lambda: job.done() or observer.value(is_waiting, [pid]), "a wait for a lock")
    pool.shutdown(wait=False)
    return job


@contextmanager
def paused(db: Database, step: str, work: Callable[[], object], gate: Database) -> Iterator[None]:
    """Holds `work` at a step of the storage code, until the block ends and `gate` lets it go."""
    gate.execute("SELECT pg_advisory_lock(1)")
    db.execute(f"SET bm25_test.fault = 'pause {step}'")
    job = start_blocked(db, work, gate)
    try:
        assert not job.done(), f"the step was never reached: {job.result()}"
        yield
    finally:
        gate.execute("SELECT pg_advisory_unlock(1)")
    job.result()
    db.execute("RESET bm25_test.fault")
