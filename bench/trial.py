"""One engine's turn in a run: the means to measure it, and to record what was measured."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import psycopg

from .client import Budget
from .engines import OURS, Engine, Search
from .queries import Queries, Query
from .results import Figure, Results, Timing
from .searches import Searches
from .server import Connection, Server
from .usage import private_megabytes
from .workloads import Client, Layout, Workload

STATEMENT_TIMEOUT = "60s"
TURNS = 15


@dataclass
class Trial:
    run: str
    server: Server
    queries: Queries
    results: Results
    budget: Budget
    checks: int
    chosen_workloads: Sequence[str]

    @property
    def engine(self) -> Engine:
        return self.server.engine

    def record(self, key: str, value: float) -> None:
        self.results.figures.setdefault(self.engine.name, {})[key] = Figure(self.run, value)
        print(f"{self.engine.name:14}{key:34}{value:12,.2f}", flush=True)

    def search_all(self, group: str, workloads: Sequence[Workload]) -> None:
        """Times the chosen workloads that the engine has, on one connection for each layout."""
        wanted = [
            workload
            for workload in workloads
            if workload.name in self.chosen_workloads
            and (self.engine is OURS or not workload.ours_only)
        ]
        memory = []
        for layout in self.engine.builds:
            if on_layout := [workload for workload in wanted if workload.layout is layout]:
                self.server.prepare(layout)
                with ExitStack() as stack:
                    connection = None
                    for workload in on_layout:
                        if not connection or connection.broken:
                            connection = stack.enter_context(self.connect(layout.value))
                        self.search(f"{group}/{workload.name}", workload, connection)
                        if not connection.broken:
                            memory.append(private_megabytes(connection.info.backend_pid))
        if memory:
            self.record(f"{group}/connection-megabytes", max(memory))

    def connect(self, database: str) -> Connection:
        options = f"-c statement_timeout={STATEMENT_TIMEOUT}"
        conninfo = self.server.cluster.conninfo(database)
        return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None, options=options)

    def search(
        self, key: str, workload: Workload, connection: Connection, beside_writer: bool = False
    ) -> None:
        queries, searches = self._draw(workload)
        if not searches:
            return
        contended = beside_writer or workload.client is Client.TWO_AT_ONCE
        timing = Timing(self.run, len(queries), contended=contended)
        timing.labels = [query.label for query in queries if query.label]
        self.results.timings.setdefault(self.engine.name, {})[key] = timing
        database = connection.info.dbname
        on = partial(self._on, workload, searches)
        try:
            on(connection).time(timing, self.budget)
            # Elsewhere, so that the checks' sorts do not count as the searches' memory.
            with self.connect(database) as other:
                on(other).check_plan(timing)
                # A writer would change the statistics between an answer and its check.
                if self.engine is OURS and not beside_writer:
                    on(other).check_answers(timing, self.checks)
        except psycopg.Error as error:
            timing.fault = str(error)
        print(f"{self.engine.name:14}{key:34}{_summary(timing)}", flush=True)

    def search_in_turns(self, group: str, workloads: Sequence[Workload]) -> None:
        """Times our workloads a pass of each at a time, so that the machine's drift hits all."""
        wanted = [workload for workload in workloads if workload.name in self.chosen_workloads]
        if self.engine is not OURS or not wanted:
            return
        with self.connect(Layout.MAIN.value) as connection:
            turns = []
            for workload in wanted:
                queries, searches = self._draw(workload)
                timing = Timing(self.run, len(queries))
                self.results.timings[OURS.name][f"{group}/{workload.name}"] = timing
                turns.append((self._on(workload, searches, connection), timing))
            for turn, timing in turns * TURNS:
                earlier = timing.passes
                turn.time(timing, Budget(passes=1, seconds_a_pass=math.inf))
                timing.passes = earlier + timing.passes

    def _draw(self, workload: Workload) -> tuple[list[Query], list[Search]]:
        rows = min(workload.layout.rows(len(self.server.corpus)), len(self.server.corpus))
        queries = workload.queries(replace(self.queries, rows=rows))
        return queries, [s for query in queries if (s := self.engine.search(workload, query))]

    def _on(self, workload: Workload, searches: list[Search], connection: Connection) -> Searches:
        connect = partial(self.connect, connection.info.dbname)
        return Searches(self.engine, workload, searches, connection, connect)


def _summary(timing: Timing) -> str:
    parts = []
    if timing.passes:
        parts.append(f"{timing.mean():12.3f} ms")
        parts.append(f"median {timing.percentile(50):.3f}, p99 {timing.percentile(99):.3f}")
        if timing.timed_queries < timing.queries:
            parts.append(f"({timing.timed_queries} of {timing.queries} queries)")
    if not timing.on_fast_path:
        parts.append("OFF ITS FAST PATH")
    if timing.fault:
        parts.append(f"FAULT: {timing.fault}")
    return "  ".join(parts)
