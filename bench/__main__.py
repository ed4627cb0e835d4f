"""Times whole SQL statements on bm25 and on the peers installed where $PG_CONFIG points."""

import argparse
from pathlib import Path

from .arguments import add_data, add_page, existing_file, names_from, positive, setting
from .engines import ENGINES
from .run import run
from .suites import DEFAULT_SUITES, SUITES
from .workloads import WORKLOADS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    results = Path("target/bench/results.json")

    command = commands.add_parser("run", help="measure, and write JSON")
    add_data(command)
    add = command.add_argument
    workloads = [workload.name for workload in WORKLOADS]
    for flag, known, default in (
        ("--suites", list(SUITES), DEFAULT_SUITES),
        ("--engines", list(ENGINES), list(ENGINES)),
        ("--workloads", workloads, workloads),
    ):
        add(flag, type=names_from(known), default=default, help=f"any of {', '.join(known)}")
    add("--seed", type=int, default=1, help="picks the queries: odd to tune, even to report")
    add("--passes", type=positive, default=3, help="times that each query is run")
    add("--seconds", type=float, default=2, help="time after which a pass leaves out the rest")
    add("--checks", type=int, default=5, help="answers checked in each workload")
    add("--set", type=setting, action="append", default=[], help="a server setting: NAME=VALUE")
    add("--rebuild", action="store_true", help="drop the bm25 extension and its indexes first")
    add("--work", type=Path, default=Path("/var/tmp/bm25-bench"), help="where clusters are kept")
    add("--results", type=Path, default=results, help="the JSON file to add to")

    command = commands.add_parser("report", help="make tables and a plot of the JSON")
    add_page(command)
    add = command.add_argument
    add("--results", type=existing_file, default=str(results), help="the JSON file to read")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.command == "report":
        from .report import report  # matplotlib takes a second to import

        report(options.results, options.into)
    elif faults := run(options):
        raise SystemExit("\n".join(["bm25 failed:", *faults]))


if __name__ == "__main__":
    main()
