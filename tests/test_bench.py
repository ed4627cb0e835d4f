"""The benchmark, on a corpus so small that its times mean nothing."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, output_of

from bench.checks import find_fault
from bench.client import Statement
from bench.corpus import TABLE, Corpus
from bench.engines import OURS
from bench.queries import Queries, Query
from bench.results import Results, Timing
from bench.server import copy_rows
from bench.suites import SUITES
from bench.workloads import SHORT, WORKLOADS, Layout

BY_NAME = {workload.name: workload for workload in WORKLOADS}


@pytest.fixture
def corpus_file(tmp_path, text):
    path = tmp_path / "corpus.tsv"
    path.write_text("".join(f"{text.words(1, 4)}\t{text.words(5, 50)}\n" for _ in range(300)))
    return path


@pytest.fixture
def work():
    """Not under tmp_path, which the server's account cannot reach."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        yield directory


@pytest.fixture
def questions(tmp_path, text):
    path = tmp_path / "questions.txt"
    path.write_text("".join(f"what's {text.query()}?\n" for _ in range(10)))
    return path


def test_every_suite_runs_and_is_reported(tmp_path, corpus_file, questions, work):
    results = tmp_path / "results.json"
    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))

    def bench(*arguments):
        output_of(sys.executable, "-m", "bench", *arguments, "--results", results)

    bench(
        *("run", "--corpus", corpus_file, "--queries", questions, "--work", work),
        *("--suites", ",".join(SUITES), "--engines", "bm25,gin"),
        *("--count", "3", "--passes", "1", "--checks", "1", "--seconds", "0.2"),
        *("--set", "shared_buffers=32MB", "--set", "fsync=off"),
    )
    timings = Results.load(results).timings
    assert {f"search/{name}" for name in BY_NAME} <= timings["bm25"].keys()
    assert not any(timing.fault for engine in timings.values() for timing in engine.values())
    assert timings["bm25"]["search/short"].answers_checked == 1

    bench("report", "--into", page)
    assert "| passages | 300 |" in page.read_text()
    assert SHORT.title in page.with_suffix(".svg").read_text()


def test_shards_are_measured(corpus_file, questions):
    arguments = ["--corpus", corpus_file, "--queries", questions, "--count", "3"]
    printed = output_of(sys.executable, "-m", "bench.shards", *arguments)
    assert "| 300 rows |" in printed
    assert "| 4 | " in printed.partition("| Shards |")[2]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("short", lambda rows: rows[:-1]),
        ("short", lambda rows: rows[::-1]),
        ("short", lambda rows: [rows[0], *rows[:-1]]),
        ("boosted", lambda rows: rows[::-1]),
        ("count", lambda rows: [[str(int(rows[0][0]) + 1)]]),
        ("facets", lambda rows: rows[1:]),
    ],
)
def test_a_wrong_answer_is_noticed(cluster, new_database, corpus_file, text, name, spoil):
    workload, corpus = BY_NAME[name], Corpus(corpus_file)
    search = OURS.search(workload, Query(" ".join(text.vocabulary[:3]), ()))
    statement = Statement(OURS.statement(workload, search, None), search.arguments)
    with cluster.connect(new_database()) as connection:
        connection.execute(TABLE)
        copy_rows(connection, b"".join(corpus.rows(range(len(corpus)))))
        connection.execute(OURS.builds[Layout.MAIN])
        answer = [list(map(str, row)) for row in connection.execute(statement.with_literals())]
        assert find_fault(connection, workload, search, 0, answer) is None
        assert find_fault(connection, workload, search, 0, spoil(answer))


def test_odd_and_even_seeds_share_no_question(corpus_file, text):
    corpus, questions = Corpus(corpus_file), text.vocabulary[:20]
    odd, even = (
        set(Queries(corpus, len(corpus), questions, frozenset(), seed, 200).questions())
        for seed in (1, 2)
    )
    assert len(odd) == len(even) == 10
    assert not odd & even


def test_a_lead_compares_the_same_queries():
    ours = Timing("", 3, passes=[[2, 1, 90], [1, 3, 90]])
    slow_peer = Timing("", 3, passes=[[4, 6]])
    assert ours.lead_over(slow_peer) == 5
