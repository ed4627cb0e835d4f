"""A run: each engine in turn, alone on the machine, through the chosen suites."""

import fcntl
import os
import time
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from scripts.cluster import Cluster, pg_config

from .client import Budget
from .corpus import Corpus
from .engines import ENGINES, OURS
from .machine import installed_version, machine
from .queries import Queries
from .results import Results
from .server import SETTINGS, Server
from .suites import SUITES
from .trial import Trial


def run(options: Namespace) -> list[str]:
    """Returns what went wrong with our engine. A peer's faults are only recorded."""
    _claim(options.work)
    corpus = Corpus(options.corpus, options.rows)
    share = Path(pg_config("--sharedir"))
    questions = options.queries.read_text().splitlines()
    stop_words = frozenset((share / "tsearch_data/english.stop").read_text().split())
    queries = Queries(corpus, len(corpus), questions, stop_words, options.seed, options.count)
    settings = SETTINGS | dict(options.set)
    postgres = pg_config("--version").split()[1]

    versions = {
        name: installed_version(extension) if (extension := ENGINES[name].extension) else postgres
        for name in options.engines
    }
    installed = {name: version for name, version in versions.items() if version}
    if missing := versions.keys() - installed.keys():
        print(f"not installed, so left out: {', '.join(sorted(missing))}")

    conditions = {
        "machine": machine(),
        "PostgreSQL": postgres,
        "settings": ", ".join(f"{name} = {value}" for name, value in settings.items()),
        "passages": f"{len(corpus):,}",
        "queries": f"{options.count} a workload, seed {options.seed}, {options.queries.name}",
    }
    results = _comparable_results(options.results, conditions)
    started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    results.runs[started] = conditions | installed

    faults = [f"{OURS.name} is not installed"] if OURS.name in missing else []
    for name in installed:
        directory = options.work / f"{postgres}-{corpus.identity}" / name
        server = Server(ENGINES[name], Cluster(directory=directory), corpus, settings)
        budget = Budget(options.passes, options.seconds)
        trial = Trial(started, server, queries, results, budget, options.checks, options.workloads)
        with server.running():
            if options.rebuild and server.engine is OURS:
                server.drop_extension()
            for suite in options.suites:
                start = time.monotonic()
                try:
                    SUITES[suite](trial)
                    print(f"-- {name}: {suite} took {time.monotonic() - start:.0f} s", flush=True)
                except psycopg.Error as error:
                    print(f"-- {name}: {suite} failed: {error}", flush=True)
                    if server.engine is OURS:
                        faults.append(f"{suite}: {error}")
                results.save(options.results)

    timings = results.timings.get(OURS.name, {}).items()
    return faults + [f"{key}: {t.fault}" for key, t in timings if t.fault and t.run == started]


def _claim(work: Path) -> None:
    """Until this process ends: a second run would use the same clusters, and spoil the times."""
    work.mkdir(parents=True, exist_ok=True)
    if work.lstat().st_uid != os.geteuid():
        raise SystemExit(f"{work} belongs to another user. Name another directory with --work.")
    try:
        fcntl.flock(os.open(work, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SystemExit(f"another run is using {work}") from None


def _comparable_results(path: Path, conditions: dict[str, str]) -> Results:
    """Earlier results to add to, which must have been measured under the same conditions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    results = Results.load(path) if path.exists() else Results()
    for facts in results.runs.values():
        for name, value in conditions.items():
            if facts[name] != value:
                raise SystemExit(
                    f"{path} has results for other conditions ({name}: {facts[name]}).\n"
                    "Delete it, or name another file with --results."
                )
    return results
