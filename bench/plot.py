"""The main workloads as a dot plot."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .engines import ENGINES, OURS
from .results import Results
from .workloads import CORE

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = [("#D55E00", "o"), ("#0072B2", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#777777", "x")]


def plot(results: Results, path: Path) -> None:
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for engine, (colour, marker) in zip(ENGINES, STYLES, strict=True):
        means = {
            row: timing.mean()
            for row, workload in enumerate(CORE)
            if (timing := results.timing(engine, f"search/{workload.name}")) and not timing.fault
        }
        if means:
            size = 70 if engine == OURS.name else 30
            axes.scatter([*means.values()], [*means], size, colour, marker=marker, label=engine)
    axes.set_yticks(range(len(CORE)), [workload.title for workload in CORE])
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("milliseconds for a whole statement (logarithmic; less is better)")
    axes.grid(color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(ENGINES), frameon=False)
    # Text as text and nothing random, so that the file is small and the same each time.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bm25"}):
        figure.savefig(path, metadata={"Date": None})
