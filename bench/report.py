"""The figures of docs/performance.md, from the results."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .comparison import PEERS, Comparison
from .engines import ENGINES, OURS
from .goals import goals
from .markdown import number, table, write_figures
from .plot import plot
from .results import Results
from .suites import OTHER_SIZES
from .workloads import CORE, FURTHER, OURS_ONLY, WORKLOADS, Workload

PLOT = "performance.svg"
LEGEND = """Mean milliseconds; the lead is the fastest peer's time divided by bm25's.
† Only some of the queries, for time; a lead compares the same queries.
‡ The planner did not choose the engine's fast path.
§ The rows returned or counted differ from bm25's by over 10%.
An empty cell is a search that the engine lacks, or that was not run."""
OTHER_SIZES_LEGEND = """bm25's mean milliseconds, and its lead over the fastest peer that was run.
The tenfold table is synthetic."""

WRITE_FIGURES = {
    "build/seconds": "build, seconds",
    "build/cores": "build, cores kept busy",
    "build/memory-megabytes": "build, peak memory in MB",
    "build/megabytes": "size, MB",
    "build/megabytes-without-positions": "size of `(body)` without positions, MB",
    "search/connection-megabytes": "a connection's memory, MB",
    "writes/copied-a-second": "COPY, rows a second",
    "writes/inserts-a-second": "one-row INSERT, rows a second",
    "writes/slowest-insert-ms": "slowest INSERT, ms",
}
TENFOLD_FIGURES = {
    "tenfold-build/seconds": "tenfold build, seconds",
    "tenfold-build/memory-megabytes": "tenfold build, peak memory in MB",
    "tenfold-build/megabytes": "tenfold size, MB",
    "tenfold/connection-megabytes": "tenfold, a connection's memory, MB",
}
WRITE_SEARCHES = {
    "writes/fresh": "short, fresh index",
    "writes/beside-writer": "short, beside 1,000 commits a second",
    "writes/after-inserts": "short, after the INSERTs, with no VACUUM",
}


def report(results_path: Path, page: Path | None) -> None:
    comparison = Comparison(Results.load(results_path))
    blocks = [
        block
        for heading, *parts in _sections(comparison)
        if any(part.startswith("|") for part in parts)
        for block in (f"## {heading}", *filter(None, parts))
    ]
    write_figures("\n\n".join(blocks) + "\n", page)
    if any(comparison.ours(key) for key in _keyed("search", CORE)):
        plot(comparison.results, (page or results_path).with_name(PLOT))


def _sections(c: Comparison) -> Iterator[tuple[str, ...]]:
    main = _timings(c, _keyed("search", CORE))
    yield "Main workloads", f"![The table below, as a plot]({PLOT})", main, LEGEND
    yield "Other searches", _timings(c, _keyed("search", FURTHER))
    yield "Building and writing", _figures(c, WRITE_FIGURES), _timings(c, WRITE_SEARCHES)
    yield "Other sizes", OTHER_SIZES_LEGEND, _other_sizes(c), _figures(c, TENFOLD_FIGURES)
    yield "Searches that a peer wins", "Mean milliseconds.", _losses(c)
    yield "Goals", _goals(c)
    yield "Medians and tails", "Milliseconds.", _percentiles(c)
    yield "Keystrokes", "Milliseconds, by the length of the unfinished word.", _keystrokes(c)
    yield "Conditions", _conditions(c)


def _keyed(group: str, workloads: Iterable[Workload]) -> dict[str, str]:
    return {f"{group}/{workload.name}": workload.title for workload in workloads}


def _timings(c: Comparison, titles: dict[str, str]) -> str:
    def cell(engine: str, key: str) -> str:
        timing = c.results.timings.get(engine, {}).get(key)
        if not timing:
            return ""
        if timing.fault:
            return "failed"
        marks = {
            "†": timing.timed_queries < timing.queries,
            "‡": not timing.on_fast_path,
            "§": not c.rows_agree(engine, key),
        }
        return number(timing.mean()) + "".join(mark for mark, holds in marks.items() if holds)

    def lead_cell(key: str) -> str:
        return _times(lead) if (lead := c.lead(key)) else ""

    rows = (
        [title, *(cell(e, key) for e in ENGINES), lead_cell(key)] for key, title in titles.items()
    )
    return table(["Workload", *ENGINES, "Lead"], rows)


def _figures(c: Comparison, titles: dict[str, str]) -> str:
    rows = ([title, *(number(c.figure(key, e)) for e in ENGINES)] for key, title in titles.items())
    return table(["", *ENGINES], rows)


def _other_sizes(c: Comparison) -> str:
    def cell(key: str) -> str:
        lead = c.lead(key)
        return number(c.mean(key)) + (f" ({_times(lead)})" if lead else "")

    def peers(group: str) -> str:
        keys = _keyed(group, WORKLOADS)
        return ", ".join(peer for peer in PEERS if any(c.lead_over(peer, key) for key in keys))

    rows = [[w.title, *(cell(f"{group}/{w.name}") for group in OTHER_SIZES)] for w in WORKLOADS]
    return table(["Workload", *OTHER_SIZES.values()], [*rows, ["peers", *map(peers, OTHER_SIZES)]])


def _losses(c: Comparison) -> str:
    titles = _keyed("search", WORKLOADS) | WRITE_SEARCHES
    for group, size in OTHER_SIZES.items():
        titles |= {key: f"{title} ({size})" for key, title in _keyed(group, WORKLOADS).items()}
    lost = {key: title for key, title in titles.items() if (lead := c.lead(key)) and lead < 1}
    return _timings(c, lost)


def _goals(c: Comparison) -> str:
    rows = (
        [
            goal.title,
            f"at least {goal.at_least}" if goal.at_least else f"at most {goal.at_most}",
            number(goal.measured),
            "not measured" if goal.measured is None else "met" if goal.is_met else "**missed**",
        ]
        for goal in goals(c)
    )
    return table(["Measure", "Goal", "Measured", ""], rows)


def _percentiles(c: Comparison) -> str:
    def row(key: str, title: str) -> list[str]:
        ours, peer = c.ours(key), c.fastest_peer(key)
        if not ours:
            return [title]
        first_pass = sum(ours.passes[0]) / ours.timed_queries
        times = [ours.mean(), first_pass, ours.percentile(50), ours.percentile(99)]
        theirs = c.results.timing(peer, key) if peer else None
        tails = [theirs.percentile(50), theirs.percentile(99)] if theirs else [None, None]
        mark = "" if ours.on_fast_path or key not in _keyed("search", OURS_ONLY) else "‡"
        return [title + mark, *map(number, times), peer or "", *map(number, tails)]

    header = ["Workload", "Mean", "First pass", "Median", "p99", "Fastest peer", "Median", "p99"]
    return table(header, (row(*item) for item in _keyed("search", WORKLOADS).items()))


def _keystrokes(c: Comparison) -> str:
    timing = c.ours("search/keystrokes")
    if not timing:
        return ""
    rows = (
        [label, number(timing.percentile(50, label)), number(timing.percentile(99, label))]
        for label in sorted(set(timing.labels[: timing.timed_queries]))
    )
    return table(["Keystroke", "Median", "p99"], rows)


def _conditions(c: Comparison) -> str:
    """Names every run behind the figures, since ratios across runs are less sure."""
    facts: dict[str, dict[str, None]] = {"runs": dict.fromkeys(c.results.runs)}
    for run in c.results.runs.values():
        for name, value in run.items():
            facts.setdefault(name, {})[value] = None
    ours = c.results.timings.get(OURS.name, {}).values()
    checked, faults = sum(t.answers_checked for t in ours), sum(bool(t.fault) for t in ours)
    facts["bm25's answers"] = {f"{checked} checked; workloads with a fault: {faults}": None}
    return table(["", ""], ([name, "; ".join(values)] for name, values in facts.items()))


def _times(lead: float) -> str:
    """With a second decimal where one would round a loss or a missed goal away."""
    return f"**{lead:.{2 if lead < 3 else 1}f}×**"
