"""Measures ranking quality on judged collections, for docs/quality.md.

Uses the Postgres of $PG_CONFIG. pg_textsearch and pgvector take part if they are installed there.
"""

import argparse
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bm25s
from matplotlib import pyplot

from scripts.cluster import Cluster, pg_config

from .arguments import add_page
from .client import Statement
from .machine import installed_version, machine
from .markdown import table, write_figures
from .quality_collections import Collection
from .quality_vectors import embed
from .server import Connection

Row = dict[str, str]
Grid = list[list[float]]

K1_VALUES = [0.3, 0.6, 0.9, 1.2, 1.5, 2.0, 3.0, 5.0, 8.0]
B_VALUES = [0.0, 0.2, 0.4, 0.6, 0.75, 0.9, 1.0]
# In the order of bm25_evaluate's columns.
MEASURES = ["ndcg_cut_10", "recip_rank", "recall_10", "map"]

SEARCH = """SELECT id, bm25_score(docs, %(query)s) AS score FROM docs WHERE docs @@@ %(query)s
    ORDER BY score DESC, id COLLATE "C" DESC LIMIT 1000"""
MANUAL = Path(__file__).parent.parent / "docs/relevance.md"
PLOT = "quality.png"
TABLES = {
    "nDCG@10": [
        *["documents", "queries", "**bm25, defaults**", "bm25, k1 = 0.9, b = 0.4"],
        *["bm25, tuned, held out", "embeddings alone", "bm25 fused with embeddings"],
        *["pg_textsearch", "ts_rank"],
    ],
    "Tuning": ["gain, held out", "standard error", "k1", "b", "title and body weights", "seconds"],
    "Agreement": ["measures against pytrec_eval", "scores against bm25s"],
}


@contextmanager
def database(cluster: Cluster, collection: Collection) -> Iterator[Connection]:
    with cluster.connect() as admin:
        admin.execute("CREATE DATABASE judged")
        with cluster.connect("judged") as db:
            db.prepare_threshold = None
            collection.load(db)
            yield db
        admin.execute("DROP DATABASE judged")


def one_row(db: Connection, statement: str, *parameters: object) -> Any:
    return db.execute(statement, parameters).fetchone()


def evaluate(db: Connection, k1: float | None = None, b: float | None = None) -> float:
    call = "bm25_evaluate('search', 'judgments', k1 => %s, b => %s, depth => 10)"
    return float(one_row(db, f"SELECT ndcg FROM {call} WHERE query IS NULL", k1, b)[0])


def tune(db: Connection) -> Row:
    start = time.perf_counter()
    before, after, error, k1, b, weights, _, statement = one_row(
        db, "SELECT * FROM bm25_tune('search', 'judgments')"
    )
    row = {
        "bm25, tuned, held out": f"{after:.4f}",
        "gain, held out": f"{after - before:+.4f}",
        "standard error": f"{error:.4f}",
        "seconds": f"{time.perf_counter() - start:.1f}",
    }
    listed = ", ".join(f"{weight:g}" for weight in weights)
    values = {"k1": f"{k1:g}", "b": f"{b:g}", "title and body weights": listed}
    return row | (values if statement else dict.fromkeys(values, "kept"))


def distance_from_trec_eval(db: Connection, collection: Collection) -> float:
    """The largest difference in any measure, for any query."""
    run = collection.search(db, SEARCH)
    theirs = [collection.measure(run, name) for name in MEASURES]
    ours = db.execute("SELECT * FROM bm25_evaluate('search', 'judgments') WHERE query IS NOT NULL")
    return max(
        float(abs(measured - expected[query]))
        for query, *values in ours
        for measured, expected in zip(values, theirs, strict=True)
    )


def distance_from_bm25s(db: Connection, collection: Collection) -> float:
    """The largest relative difference in any score, when both are given the same terms."""
    # Terms become numbers, so that indexing them changes nothing.
    numbers: dict[str, str] = {}

    def terms(text: str) -> list[str]:
        (tokens,) = one_row(db, "SELECT bm25_tokens(%s, %s)", text, collection.language)
        return [numbers.setdefault(token, str(len(numbers))) for token in tokens]

    corpus = [words for _, _, body in collection.documents if (words := terms(body))]
    db.execute("CREATE TABLE numbered (id serial, body text)")
    db.cursor().executemany(
        "INSERT INTO numbered VALUES (DEFAULT, %s)", [[" ".join(words)] for words in corpus]
    )
    db.execute("CREATE INDEX ON numbered USING bm25 (body)")
    model = bm25s.BM25(method="lucene", k1=1.2, b=0.75, dtype="float64")
    model.index(corpus, show_progress=False)
    search = "SELECT id, bm25_score(body, %(query)s) FROM numbered WHERE body @@@ %(query)s"
    largest = 0.0
    for query in map(terms, collection.grades):
        theirs = model.get_scores(query) * (1.2 + 1)
        for key, score in db.execute(search, {"query": " ".join(query)}):
            largest = max(largest, abs(score / theirs[key - 1] - 1))
    return largest


def ts_rank(db: Connection, collection: Collection) -> float:
    """Any word of the query matches, and the rank is divided by the logarithm of the length."""
    language = f"'{collection.language}'"
    db.execute(f"""CREATE TABLE lexemes AS
            SELECT id, to_tsvector({language}, title || ' ' || body) AS words FROM docs;
        CREATE INDEX ON lexemes USING gin (words); ANALYZE lexemes""")
    any_word = f"replace(plainto_tsquery({language}, %(query)s)::text, ' & ', ' | ')::tsquery"
    search = f"""SELECT id, ts_rank(words, query, 1) AS score
        FROM lexemes, (SELECT {any_word} OFFSET 0) parsed (query)
        WHERE words @@ query ORDER BY score DESC LIMIT 100"""
    return collection.ndcg(collection.search(db, search))


def pg_textsearch(db: Connection, collection: Collection) -> float:
    db.execute("CREATE EXTENSION pg_textsearch")
    db.execute(f"""UPDATE docs SET body = title || ' ' || body;
        CREATE INDEX search ON docs USING bm25 (body) WITH (text_config = {collection.language})""")
    distance = "body <@> to_bm25query(%(query)s, 'search')"
    search = f"SELECT id, -({distance}) FROM docs ORDER BY {distance} LIMIT 100"
    return collection.ndcg(collection.search(db, search))


def hybrid(db: Connection, collection: Collection, cache: Path) -> Row:
    """Runs the manual's recipe as it is written there."""
    vectors = embed([f"{title} {body}" for _, title, body in collection.documents], cache)
    db.execute("ALTER TABLE docs RENAME TO articles; TRUNCATE articles")
    db.execute(re.findall(r"(?s)(CREATE EXTENSION vector.*?)```", MANUAL.read_text())[0])
    with db.cursor().copy("COPY articles FROM STDIN") as copy:
        for document, vector in zip(collection.documents, vectors, strict=True):
            copy.write_row((*document, str(vector.tolist())))
    db.execute("ANALYZE articles")
    queries = dict(zip(collection.grades, embed(list(collection.grades), cache), strict=True))

    def ndcg(template: str) -> str:
        run = {}
        for query, vector in queries.items():
            search = Statement(template, (query, str(vector.tolist()))).with_literals()
            run[query] = {key: -float(rank) for rank, (key, _) in enumerate(db.execute(search))}
        return f"{collection.ndcg(run):.4f}"

    nearest = "SELECT id, embedding <=> {1} AS distance FROM articles ORDER BY distance LIMIT 10"
    fused = "EXECUTE hybrid ({0}, {1})"
    return {"embeddings alone": ndcg(nearest), "bm25 fused with embeddings": ndcg(fused)}


def measure(cluster: Cluster, collection: Collection, vectors: Path | None) -> tuple[Row, Grid]:
    with database(cluster, collection) as db:
        db.execute(f"""CREATE EXTENSION bm25; CREATE INDEX search ON docs USING bm25 (title, body)
            WITH (language = {collection.language})""")
        row = {
            "documents": f"{len(collection.documents):,}",
            "queries": f"{len(collection.grades):,}",
            "**bm25, defaults**": f"{evaluate(db):.4f}",
            "bm25, k1 = 0.9, b = 0.4": f"{evaluate(db, 0.9, 0.4):.4f}",
            **tune(db),
            "ts_rank": f"{ts_rank(db, collection):.4f}",
            "measures against pytrec_eval": f"{distance_from_trec_eval(db, collection):.0e}",
            "scores against bm25s": f"{distance_from_bm25s(db, collection):.0e}",
        }
        is_plotted = collection.language == "english"
        grid = [[evaluate(db, k1, b) for k1 in K1_VALUES] for b in B_VALUES if is_plotted]
        if vectors:
            row |= hybrid(db, collection, vectors)
    if installed_version("pg_textsearch"):
        with database(cluster, collection) as db:
            row["pg_textsearch"] = f"{pg_textsearch(db, collection):.4f}"
    return row, grid


def plot(grids: dict[str, Grid], path: Path) -> None:
    size = (4.4 * len(grids), 3.4)
    figure, axes = pyplot.subplots(1, len(grids), figsize=size, squeeze=False, layout="constrained")
    for panel, (name, grid) in zip(axes[0], grids.items(), strict=True):
        figure.colorbar(panel.imshow(grid, origin="lower", aspect="auto"))
        panel.plot(K1_VALUES.index(1.2), B_VALUES.index(0.75), "k+", markersize=12)
        panel.set_xticks(range(len(K1_VALUES)), [f"{k1:g}" for k1 in K1_VALUES])
        panel.set_yticks(range(len(B_VALUES)), [f"{b:g}" for b in B_VALUES])
        panel.set(title=f"{name}: nDCG@10", xlabel="k1", ylabel="b")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each BEIR-format collection")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="measure just these collections")
    parser.add_argument("--hybrid", metavar="NAME", help="also fuse this one with embeddings")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/bm25/vectors")
    add_page(parser)
    arguments = parser.parse_args()

    names = arguments.only or sorted(p.name for p in arguments.folder.iterdir() if p.is_dir())
    preloaded = "pg_textsearch" if installed_version("pg_textsearch") else ""
    rows, grids = {}, {}
    with Cluster() as cluster:
        cluster.create(
            {"fsync": "off", "jit": "off", "shared_preload_libraries": preloaded}
        ).start()
        for name in names:
            vectors = arguments.cache if name == arguments.hybrid else None
            collection = Collection.read(arguments.folder / name)
            rows[name], grids[name] = measure(cluster, collection, vectors)

    extensions = ("bm25", "pg_textsearch", "vector")
    versions = [f"{name} {version}" for name in extensions if (version := installed_version(name))]
    blocks = [f"{machine()}; {pg_config('--version')}; {', '.join(versions)}."]
    for heading, labels in TABLES.items():
        lines = ([label, *(row.get(label, "") for row in rows.values())] for label in labels)
        blocks += [f"## {heading}", table(["", *names], lines)]
    if arguments.into and any(grids.values()):
        plot({name: grid for name, grid in grids.items() if grid}, arguments.into.with_name(PLOT))
        blocks += [
            "## Over k1 and b",
            f"![nDCG@10 over k1 and b; a cross marks the defaults]({PLOT})",
        ]
    write_figures("\n\n".join(blocks) + "\n", arguments.into)


if __name__ == "__main__":
    main()
