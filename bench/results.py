"""What was measured, and its JSON file. A run replaces only what it measures again."""

from __future__ import annotations

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Timing:
    """One workload on one engine."""

    run: str
    queries: int
    # Milliseconds by pass and query. A slow engine has only the first queries, or only one pass.
    passes: list[list[float]] = field(default_factory=list)
    # For each query: the rows returned, or the rows counted.
    sizes: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    # Other work ran meanwhile, whose effect the best of several passes would hide.
    contended: bool = False
    plan: str = ""
    on_fast_path: bool = True
    answers_checked: int = 0
    fault: str | None = None

    @property
    def timed_queries(self) -> int:
        return len(self.passes[0])

    @property
    def warm_passes(self) -> list[list[float]]:
        return self.passes[1:] or self.passes

    def mean(self, queries: int | None = None) -> float:
        """Over the first `queries`, of each one's best time."""
        if self.contended:
            return self.plain_mean(queries)
        return statistics.fmean(list(map(min, zip(*self.passes, strict=True)))[:queries])

    def plain_mean(self, queries: int | None = None) -> float:
        return statistics.fmean(time for times in self.warm_passes for time in times[:queries])

    def percentile(self, percent: float, label: str | None = None) -> float:
        """Of all warm executions, or of those of the queries with this label."""
        times = sorted(
            time
            for times in self.warm_passes
            for number, time in enumerate(times)
            if label is None or self.labels[number] == label
        )
        return times[int(len(times) * percent / 100)]

    def lead_over(self, other: Timing) -> float:
        """How many times faster, on the queries that both got through."""
        shared = min(self.timed_queries, other.timed_queries)
        return other.mean(shared) / self.mean(shared)


@dataclass
class Figure:
    run: str
    value: float


@dataclass
class Results:
    # Facts about each run, by the time at which it started.
    runs: dict[str, dict[str, str]] = field(default_factory=dict)
    # By engine, and then by `group/name`.
    timings: dict[str, dict[str, Timing]] = field(default_factory=dict)
    figures: dict[str, dict[str, Figure]] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> Results:
        stored = json.loads(path.read_text())
        results = Results(stored["runs"])
        for engine, timings in stored["timings"].items():
            results.timings[engine] = {key: Timing(**value) for key, value in timings.items()}
        for engine, figures in stored["figures"].items():
            results.figures[engine] = {key: Figure(**value) for key, value in figures.items()}
        return results

    def save(self, path: Path) -> None:
        current = {timing.run for timings in self.timings.values() for timing in timings.values()}
        current |= {figure.run for figures in self.figures.values() for figure in figures.values()}
        runs = {run: facts for run, facts in self.runs.items() if run in current}
        path.write_text(json.dumps(asdict(self) | {"runs": runs}))

    def timing(self, engine: str, key: str) -> Timing | None:
        """None unless the workload was run, and gave times."""
        timing = self.timings.get(engine, {}).get(key)
        return timing if timing and timing.passes else None

    def figure(self, engine: str, key: str) -> float | None:
        figure = self.figures.get(engine, {}).get(key)
        return figure.value if figure else None
