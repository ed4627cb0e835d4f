"""The groups of measurements that a run chooses from."""

import time
from collections.abc import Callable
from dataclasses import replace

from .engines import SMALL_LAYOUTS
from .server import index_megabytes, value
from .trial import Trial
from .usage import sampled_usage
from .workloads import CORE, FURTHER, WORKLOADS, Layout, Workload
from .writes import updates, writes

DEFAULT_BUFFERS = {"shared_buffers": "128MB"}

# Goals rest on differences between these that are smaller than the drift from one to the next.
CLOSE = {"short", "parameters", "bodies", "snippets", "headlines"}

# The groups that repeat the searches of `search` on another table or with less memory.
OTHER_SIZES = {
    Layout.THOUSAND.value: "1,000 rows",
    Layout.TEN_THOUSAND.value: "10,000 rows",
    "buffers": "128 MB of buffers",
    "tenfold": "tenfold",
    "tenfold-buffers": "tenfold, 128 MB of buffers",
}


def load(trial: Trial) -> None:
    """Measures nothing: gets the tables and indexes ready, the tenfold ones apart."""
    for layout in trial.engine.builds:
        if layout is not Layout.TENFOLD:
            trial.server.prepare(layout)


def build(trial: Trial) -> None:
    _time_build(trial, Layout.MAIN, "build")
    if Layout.NO_POSITIONS in trial.engine.builds:
        trial.server.prepare(Layout.NO_POSITIONS)
        with trial.server.table(Layout.NO_POSITIONS) as connection:
            trial.record("build/megabytes-without-positions", index_megabytes(connection))


def search(trial: Trial) -> None:
    trial.search_all("search", WORKLOADS)
    trial.search_in_turns("turns", [each for each in WORKLOADS if each.name in CLOSE])


def small(trial: Trial) -> None:
    for layout in SMALL_LAYOUTS:
        trial.search_all(layout.value, _moved_to(layout, [*CORE, *FURTHER]))


def buffers(trial: Trial) -> None:
    with trial.server.restarted_with(DEFAULT_BUFFERS):
        trial.search_all("buffers", CORE)


def tenfold_build(trial: Trial) -> None:
    if Layout.TENFOLD in trial.engine.builds:
        _time_build(trial, Layout.TENFOLD, "tenfold-build")


def tenfold(trial: Trial) -> None:
    if Layout.TENFOLD in trial.engine.builds:
        trial.search_all("tenfold", _moved_to(Layout.TENFOLD, CORE))
        with trial.server.restarted_with(DEFAULT_BUFFERS):
            trial.search_all("tenfold-buffers", _moved_to(Layout.TENFOLD, CORE))


def _moved_to(layout: Layout, workloads: list[Workload]) -> list[Workload]:
    """Those that need no layout of their own."""
    return [replace(each, layout=layout) for each in workloads if each.layout is Layout.MAIN]


def _time_build(trial: Trial, layout: Layout, group: str) -> None:
    with trial.server.table(layout) as observer:
        observer.execute(trial.engine.drop)
        observer.execute("SELECT pg_prewarm('docs')")
        observer.execute("CHECKPOINT")
        with trial.server.table(layout) as builder, sampled_usage(builder, observer) as usage:
            start = time.perf_counter()
            builder.execute(trial.engine.builds[layout])
            seconds = time.perf_counter() - start
        trial.server.settle(observer)
        trial.record(f"{group}/seconds", seconds)
        trial.record(f"{group}/cores", sum(usage.seconds_by_process.values()) / seconds)
        trial.record(f"{group}/memory-megabytes", usage.peak_megabytes)
        allowed = value(observer, "SELECT pg_size_bytes(current_setting('maintenance_work_mem'))")
        trial.record(f"{group}/allowed-megabytes", allowed / 2**20)
        trial.record(f"{group}/megabytes", index_megabytes(observer))


SUITES: dict[str, Callable[[Trial], None]] = {
    suite.__name__.replace("_", "-"): suite
    for suite in (load, build, search, small, buffers, writes, updates, tenfold_build, tenfold)
}
DEFAULT_SUITES = ["build", "search", "small", "buffers", "writes"]
