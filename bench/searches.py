"""Runs one workload on one engine."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from psycopg import pq

from .checks import find_fault
from .client import Budget, Reply, Statement, on_separate_cores, prepare, run_passes, timed
from .engines import Engine, Search
from .results import Timing
from .server import Connection
from .workloads import Client, Shape, Workload

Sender = Callable[[int], Reply]


@dataclass
class Searches:
    engine: Engine
    workload: Workload
    searches: list[Search]
    connection: Connection
    connect: Callable[[], Connection]

    def __post_init__(self) -> None:
        self._statements = [
            Statement(
                self.engine.statement(self.workload, search, self.workload.condition(number)),
                search.arguments,
            )
            for number, search in enumerate(self.searches)
        ]
        self._texts = [statement.with_literals().encode() for statement in self._statements]

    def time(self, timing: Timing, budget: Budget) -> None:
        sizes: dict[int, int] = {}
        if timing.contended:
            # Three passes of a quick engine would be over before the other work had any effect.
            budget = replace(budget, least_seconds=budget.seconds_a_pass)

        def run(send: Sender, first: int = 0) -> list[list[float]]:
            def run_query(number: int) -> float:
                number = (first + number) % len(self._texts)
                reply = send(number)
                if number not in sizes:
                    sizes[number] = self._size(reply.result)
                return reply.milliseconds

            return run_passes(run_query, len(self._texts), budget)

        with self._sender(self.connection) as send, ExitStack() as stack:
            if self.workload.client is Client.TWO_AT_ONCE:
                other = stack.enter_context(self._sender(stack.enter_context(self.connect())))
                pool = stack.enter_context(ThreadPoolExecutor())
                stack.callback(pool.submit(run, other, len(self._texts) // 2).result)
            elif not timing.contended and self.workload.client is not Client.NEW_CONNECTION:
                stack.enter_context(on_separate_cores(self.connection))
            timing.passes = run(send)
        timing.sizes = [sizes[number] for number in range(timing.timed_queries)]

    def check_plan(self, timing: Timing) -> None:
        with self._as_client(self.connection):
            self._choose_tenant(self.connection, 0)
            lines = self.connection.execute(b"EXPLAIN " + self._texts[0])
            timing.plan = "\n".join(line for (line,) in lines)
        timing.on_fast_path = bool(re.search(self.engine.fast_plan(self.workload), timing.plan))

    def check_answers(self, timing: Timing, count: int) -> None:
        if self.workload.shape is Shape.FLOOR:
            return
        for number, search in enumerate(self.searches[:count]):
            with self._sender(self.connection) as send:
                answer = _rows(send(number).result)
                fault = find_fault(self.connection, self.workload, search, number, answer)
            timing.answers_checked += 1
            if fault:
                timing.fault = f"{fault}: {self._texts[number].decode()}"

    @contextmanager
    def _sender(self, connection: Connection) -> Iterator[Sender]:
        def plainly(number: int) -> Reply:
            self._choose_tenant(connection, number)
            return timed(connection.pgconn.exec_, self._texts[number])

        def on_a_new_connection(number: int) -> Reply:
            with self.connect() as new, on_separate_cores(new):
                return timed(new.pgconn.exec_, self._texts[number])

        if self.workload.client is Client.PREPARED:
            execute = prepare(connection, self._statements[0].with_parameters())
            yield lambda number: execute([a.encode() for a in self._statements[number].arguments])
        elif self.workload.client is Client.NEW_CONNECTION:
            yield on_a_new_connection
        else:
            with self._as_client(connection):
                yield plainly

    @contextmanager
    def _as_client(self, connection: Connection) -> Iterator[None]:
        if self.workload.client is not Client.TENANT:
            yield
            return
        connection.execute(
            """DROP POLICY IF EXISTS own_rows ON docs;
            CREATE POLICY own_rows ON docs USING (tenant = current_setting('app.tenant')::int);
            ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
            SET ROLE pg_read_all_data"""
        )
        try:
            yield
        finally:
            connection.execute("RESET ROLE; ALTER TABLE docs DISABLE ROW LEVEL SECURITY")

    def _choose_tenant(self, connection: Connection, number: int) -> None:
        if self.workload.client is Client.TENANT:
            connection.execute(f"SET app.tenant = {self.workload.tenant(number)}", prepare=False)

    def _size(self, result: pq.abc.PGresult) -> int:
        if self.workload.is_counting:
            return sum(int(row[-1]) for row in _rows(result))
        return result.ntuples


def _rows(result: pq.abc.PGresult) -> list[list[str]]:
    return [
        [(result.get_value(row, column) or b"").decode() for column in range(result.nfields)]
        for row in range(result.ntuples)
    ]
