"""Memory and processor time of server processes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil

from .server import Connection

SECONDS_BETWEEN_SAMPLES = 0.1


def private_megabytes(pid: int) -> float:
    """Resident memory that is neither shared buffers nor a mapped file."""
    memory = psutil.Process(pid).memory_info()
    return float(memory.rss - memory.shared) / 2**20


@dataclass
class Usage:
    peak_megabytes: float = 0
    seconds_by_process: dict[int, float] = field(default_factory=dict)


@contextmanager
def sampled_usage(connection: Connection, observer: Connection) -> Iterator[Usage]:
    """What a new connection's backend and its parallel workers use, sampled through `observer`."""
    usage, done, leader = Usage(), threading.Event(), connection.info.backend_pid

    def sample() -> None:
        processes = "SELECT pid FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
        while not done.wait(SECONDS_BETWEEN_SAMPLES):
            megabytes = 0.0
            for (pid,) in observer.execute(processes, [leader]):
                with suppress(psutil.NoSuchProcess):
                    megabytes += private_megabytes(pid)
                    usage.seconds_by_process[pid] = sum(psutil.Process(pid).cpu_times()[:2])
            usage.peak_megabytes = max(usage.peak_megabytes, megabytes)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield usage
    finally:
        done.set()
        sampler.join()
