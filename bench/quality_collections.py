"""Judged collections in BEIR's format, and trec_eval's measures on them."""

from __future__ import annotations

import csv
import gzip
import json
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytrec_eval

from .server import Connection

# For each query's text, the score of each document that was found.
Run = Mapping[str, Mapping[str, float]]

# A collection whose name ends like `xquad-de` is in that language; others are in English.
LANGUAGES = {"de": "german", "es": "spanish", "th": "simple", "zh": "simple"}


@dataclass
class Collection:
    name: str
    documents: list[tuple[str, str, str]]
    grades: dict[str, dict[str, int]]

    @classmethod
    def read(cls, folder: Path) -> Collection:
        documents = [(d["_id"], d["title"], d["text"]) for d in _json_lines(folder, "corpus")]
        queries = {query["_id"]: query["text"] for query in _json_lines(folder, "queries")}
        grades: dict[str, dict[str, int]] = {}
        with _first(folder, "qrels.tsv", "qrels/test.tsv").open() as file:
            for row in csv.DictReader(file, delimiter="\t"):
                judged = grades.setdefault(queries[row["query-id"]], {})
                judged[row["corpus-id"]] = int(row["score"])
        return cls(folder.name, documents, grades)

    @property
    def language(self) -> str:
        return LANGUAGES.get(self.name.rpartition("-")[2], "english")

    def load(self, db: Connection) -> None:
        """Makes the tables `docs` and `judgments`."""
        db.execute("""CREATE TABLE docs (id text PRIMARY KEY, title text, body text);
            CREATE TABLE judgments (query text, key text, grade int)""")
        with db.cursor().copy("COPY docs FROM STDIN") as copy:
            for document in self.documents:
                copy.write_row(document)
        with db.cursor().copy("COPY judgments FROM STDIN") as copy:
            for query, judged in self.grades.items():
                for key, grade in judged.items():
                    copy.write_row((query, key, grade))
        db.execute("ANALYZE")

    def search(self, db: Connection, statement: str) -> Run:
        """Runs `statement`, which returns keys and scores, with each query as %(query)s."""
        return {
            query: dict(db.execute(statement, {"query": query}).fetchall()) for query in self.grades
        }

    def measure(self, run: Run, name: str = "ndcg_cut_10") -> dict[str, float]:
        """One measure for each query. A query that finds nothing gets 0."""
        measured = pytrec_eval.RelevanceEvaluator(self.grades, [name]).evaluate(run)
        return {query: measured[query][name] if run[query] else 0.0 for query in self.grades}

    def ndcg(self, run: Run) -> float:
        return statistics.fmean(self.measure(run).values())


def _first(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).exists():
            return folder / name
    raise SystemExit(f"{folder} has no {' or '.join(names)}")


def _json_lines(folder: Path, stem: str) -> list[Any]:
    path = _first(folder, f"{stem}.jsonl", f"{stem}.jsonl.gz")
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return [json.loads(line) for line in file]
