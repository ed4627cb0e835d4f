"""An index that an earlier release wrote is still read, whole.

tests/formats holds a table and its index for each format, as Postgres stored them. To store the
present format, run `make test ARGS='tests/test_format.py' STORE_FORMAT=1`. The files of a format
that has been released must never change.
"""

import lzma
import os
import random

import pytest
from harness import ROOT, Database, Reference, TextGenerator, assert_top

FORMATS = ROOT / "tests/formats"
PAGE = 8192
EXTRA_ROWS = 65_000
SCHEMA = """
    CREATE TABLE stored (id int, title text, body text, stars int, tags text[]);
    CREATE INDEX stored_search ON stored USING bm25 (title, body, stars, tags bm25_keyword_ops)"""
PROSE = ["Running foxes ran past the Wi-Fi café", "The fox runs; 東京都 in version 3.14", None]
CONDITIONS = [
    "stored @@@ 'run fox'",
    "title @@@ 'wifi cafe 東京'",
    "stored @@@ bm25_phrase('the fox runs')",
    "stored @@@ bm25_prefix('runni')",
    "stored @@@ bm25_prefix('x')",
    "stored @@@ bm25_any('versoin', typos => 1)",
    "stored @@@ 'fox' AND stars BETWEEN 2 AND 4",
    "stored @@@ 'fox' AND tags && '{tag1}'",
]


def files(cluster, db):
    """The files of the table and the index, by the names of their stored copies."""
    path = "SELECT pg_relation_filepath(%s)"
    relations = {"table.xz": "stored", "index.xz": "stored_search"}
    return {name: cluster.data / db.value(path, [rel]) for name, rel in relations.items()}


def store_present_format(cluster):
    """Makes an index with every kind of object: segments, dead rows, corrections and a log."""
    text = TextGenerator(random.Random(1), size=200)

    def rows(keys):
        return ((n, PROSE[n % 3], text.words(0, 20), n % 7, [f"tag{n % 4}", "all"]) for n in keys)

    with Database.open(cluster) as db:
        db.execute(SCHEMA)
        db.load("stored", rows(range(800)))
        # Enough rows, and words with one first letter, for those to be pooled.
        db.load("stored (title)", ([f"x{n}" if n < 2100 else None] for n in range(EXTRA_ROWS)))
        db.execute("REINDEX TABLE stored; DELETE FROM stored WHERE id % 20 = 0")
        db.execute("VACUUM stored")
        db.load("stored", rows(range(800, 1000)))
        db.execute("VACUUM (FREEZE, INDEX_CLEANUP OFF) stored")
        version, paths = (
            db.value("SELECT format_version FROM bm25_info('stored_search')"),
            files(cluster, db),
        )
    cluster.stop()
    (FORMATS / str(version)).mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        data = bytearray(path.read_bytes())
        for page in range(0, len(data), PAGE):
            data[page : page + 8] = bytes(8)  # a place in this cluster's WAL
        (FORMATS / str(version) / name).write_bytes(lzma.compress(data))


@pytest.mark.release
@pytest.mark.parametrize("version", [1])
def test_a_stored_index_answers_as_a_fresh_one_does(version, new_cluster):
    if os.environ.get("STORE_FORMAT"):
        store_present_format(new_cluster())
    cluster = new_cluster(ignore_checksum_failure="on", enable_seqscan="off")
    with Database.open(cluster) as db:
        db.execute(SCHEMA)
        paths = files(cluster, db)
    cluster.stop()
    for name, path in paths.items():
        path.write_bytes(lzma.decompress((FORMATS / str(version) / name).read_bytes()))

    with Database.open(cluster.start()) as db:
        info = "SELECT format_version, rows, segments > 1, pending_rows > 0, dead_rows"
        assert db.rows(f"{info} FROM bm25_info('stored_search')") == [
            (version, 960 + EXTRA_ROWS, True, True, 40)
        ]
        db.execute("SELECT bm25_check('stored_search')")
        bodies = {key: [body] for key, body in db.rows("SELECT id, body FROM stored WHERE id >= 0")}
        query = max(bodies.values(), key=lambda body: len(body[0]))[0]
        top = """SELECT id, bm25_score(body, %(query)s) AS score FROM stored
                 WHERE body @@@ %(query)s ORDER BY score DESC LIMIT 50"""
        assert_top(db.rows(top, {"query": query}), Reference(bodies).scores(query), 50)

        def answers():
            ranked = "SELECT id, bm25_score(stored, 'run fox') FROM stored WHERE {} ORDER BY ctid"
            return [db.rows(ranked.format(condition)) for condition in CONDITIONS]

        before = answers()
        assert all(before)
        db.execute("SELECT bm25_optimize('stored_search'), bm25_check('stored_search')")
        assert answers() == before
        db.execute("REINDEX INDEX stored_search")
        assert answers() == before
