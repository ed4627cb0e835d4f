"""Times statements straight through libpq, so that Python adds only a microsecond or two."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg
from psycopg import pq, sql

from .server import Connection

# An engine that gets through less than this share of the queries in time gets no second pass:
# at its speed, a cold cache makes no difference.
SLOW_SHARE = 0.2


@dataclass(frozen=True)
class Statement:
    """SQL in which `{0}`, `{1}` and so on stand for the arguments."""

    template: str
    arguments: tuple[str, ...]

    def with_literals(self) -> str:
        return self.template.format(*map(sql.quote, self.arguments))

    def with_parameters(self) -> str:
        return self.template.format(*(f"${n + 1}" for n in range(len(self.arguments))))


@dataclass(frozen=True)
class Reply:
    milliseconds: float
    result: pq.abc.PGresult


@dataclass(frozen=True)
class Budget:
    passes: int
    seconds_a_pass: float
    # Passes are added until this much time has gone by.
    least_seconds: float = 0


@contextmanager
def on_separate_cores(connection: Connection) -> Iterator[None]:
    """Left to the scheduler, some runs share a core, which makes a round trip 0.03 ms quicker."""
    cores, backend = sorted(os.sched_getaffinity(0)), connection.info.backend_pid
    os.sched_setaffinity(0, cores[:1])
    os.sched_setaffinity(backend, cores[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        if not connection.broken:
            os.sched_setaffinity(backend, cores)


def timed(call: Callable[..., pq.abc.PGresult], *arguments: object) -> Reply:
    start = time.perf_counter_ns()
    result = call(*arguments)
    nanoseconds = time.perf_counter_ns() - start
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise psycopg.DatabaseError(result.get_error_message())
    return Reply(nanoseconds / 1e6, result)


def prepare(connection: Connection, statement: str) -> Callable[[Sequence[bytes]], Reply]:
    """As the unnamed statement, so the connection must run nothing else meanwhile."""
    timed(connection.pgconn.prepare, b"", statement.encode())
    return lambda arguments: timed(connection.pgconn.exec_prepared, b"", arguments)


def run_passes(run: Callable[[int], float], count: int, budget: Budget) -> list[list[float]]:
    """The times of queries 0, 1, ... in each pass. The first pass decides how many there are."""
    first: list[float] = []
    start = time.monotonic()
    while len(first) < count and (not first or time.monotonic() - start < budget.seconds_a_pass):
        first.append(run(len(first)))
    wanted = budget.passes if len(first) >= SLOW_SHARE * count else 1
    passes = [first]
    while len(passes) < wanted or time.monotonic() - start < budget.least_seconds:
        passes.append([run(number) for number in range(len(first))])
    return passes
