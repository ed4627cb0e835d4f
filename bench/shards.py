"""Times a top 10 on one table and on 1, 2 and 4 postgres_fdw shards, for docs/scaling.md."""

import argparse
import random
import re
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from scripts.cluster import Cluster, pg_config, wait_until

from .arguments import add_data, add_page
from .client import Statement, timed
from .corpus import TABLE, Corpus
from .machine import machine
from .markdown import number, table, write_figures
from .server import SETTINGS, Connection, copy_rows, index_megabytes, value

SHARD_COUNTS = (1, 2, 4)
PASSES = 3
INDEX = "CREATE INDEX ix ON docs USING bm25 (body)"
TOP = """SELECT id, bm25_score(body, {0}) AS score FROM docs WHERE body @@@ {0}
    ORDER BY score DESC, id LIMIT 10"""
# Rows in all, and servers.
ESTIMATED = [(100_000_000, 1), (100_000_000, 4), (1_000_000_000, 10), (1_000_000_000, 40)]


@dataclass(frozen=True)
class Single:
    rows: int
    table_megabytes: float
    index_megabytes: float
    build_seconds: float
    milliseconds: float


@dataclass(frozen=True)
class Sharded:
    milliseconds: float
    rows_sent: float
    round_trips: float


def new_database(cluster: Cluster, name: str) -> Connection:
    with cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
    connection = cluster.connect(name)
    connection.execute("CREATE EXTENSION bm25")
    return connection


def load(connection: Connection, corpus: Corpus, rows: range) -> float:
    """Returns the seconds that the index took to build."""
    connection.execute(TABLE)
    copy_rows(connection, b"".join(corpus.rows(rows)))
    start = time.perf_counter()
    connection.execute(INDEX)
    seconds = time.perf_counter() - start
    connection.execute("VACUUM (FREEZE, ANALYZE) docs")
    connection.execute("CHECKPOINT")
    return seconds


def mean_milliseconds(connection: Connection, statements: Sequence[str]) -> float:
    def one_pass() -> list[float]:
        return [timed(connection.pgconn.exec_, sql.encode()).milliseconds for sql in statements]

    return statistics.fmean(map(min, *(one_pass() for _ in range(PASSES))))


def measure_single(db: Connection, corpus: Corpus, rows: range, searches: Sequence[str]) -> Single:
    seconds = load(db, corpus, rows)
    megabytes = value(db, "SELECT pg_table_size('docs')") / 2**20
    milliseconds = mean_milliseconds(db, searches)
    return Single(len(rows), megabytes, index_megabytes(db), seconds, milliseconds)


def attach(db: Connection, shards: Sequence[Cluster], corpus: Corpus) -> None:
    """Each shard gets a run of the corpus, so that their vocabularies differ."""
    db.execute(f"CREATE EXTENSION postgres_fdw; {TABLE} PARTITION BY RANGE (id)")
    for n, shard in enumerate(shards):
        rows = range(n * len(corpus) // len(shards), (n + 1) * len(corpus) // len(shards))
        with new_database(shard, db.info.dbname) as remote:
            load(remote, corpus, rows)
        db.execute(f"""
            CREATE SERVER shard_{n} FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{shard.directory}', dbname '{db.info.dbname}', async_capable 'on');
            CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{n};
            CREATE FOREIGN TABLE docs_{n} PARTITION OF docs
                FOR VALUES FROM ({rows.start + 1}) TO ({rows.stop + 1})
                SERVER shard_{n} OPTIONS (table_name 'docs')""")
    db.execute(INDEX)


def log_statements(shard: Cluster, which: str) -> None:
    with shard.connect() as admin:
        admin.execute(f"ALTER SYSTEM SET log_statement = '{which}'")
        admin.execute("SELECT pg_reload_conf()")
        wait_until(lambda: value(admin, "SHOW log_statement") == which, "the server to reload")


def round_trips(db: Connection, shard: Cluster, searches: Sequence[str]) -> float:
    """For a search, counted in the shard's log."""
    log_statements(shard, "all")
    start = len(shard.log_text())
    for search in searches:
        db.execute(search)
    logged = shard.log_text()[start:]
    log_statements(shard, "none")
    return len(re.findall(r"LOG: +(statement|execute)", logged)) / len(searches)


def rows_sent(db: Connection, search: str) -> int:
    plan = "\n".join(line for (line,) in db.execute(f"EXPLAIN (ANALYZE, TIMING off) {search}"))
    return sum(map(int, re.findall(r"Foreign Scan .*actual rows=(\d+)", plan)))


def measure_sharded(db: Connection, shard: Cluster, searches: Sequence[str]) -> Sharded:
    rows = statistics.fmean(rows_sent(db, search) for search in searches)
    return Sharded(mean_milliseconds(db, searches), rows, round_trips(db, shard, searches))


def measured(small: Single, whole: Single, sharded: dict[int, Sharded]) -> str:
    sizes = table(
        ["One table of", "Table, MB", "Index, MB", "Build, s", "Top 10, ms"],
        (
            [
                f"{one.rows:,} rows",
                *map(number, (one.table_megabytes, one.index_megabytes)),
                *map(number, (one.build_seconds, one.milliseconds)),
            ]
            for one in (small, whole)
        ),
    )
    shards = table(
        ["Shards", "Rows sent, all shards", "Round trips to each shard", "Top 10, ms"],
        (
            [str(count), f"{s.rows_sent:.1f}", f"{s.round_trips:.1f}", number(s.milliseconds)]
            for count, s in sharded.items()
        ),
    )
    return f"{sizes}\n\n{shards}"


def estimates(whole: Single, sharded: dict[int, Sharded]) -> str:
    most = max(sharded)
    cost_of_shard = sharded[most].milliseconds / most

    def row(rows: int, servers: int) -> list[str]:
        scale = rows / servers / whole.rows
        overhead = cost_of_shard * servers if servers > 1 else 0
        milliseconds = whole.milliseconds * scale + overhead
        sizes = (whole.table_megabytes / 1024, whole.index_megabytes / 1024)
        each = [f"{figure * scale:,.0f}" for figure in (*sizes, whole.build_seconds / 60)]
        return [f"{rows:,}", str(servers), *each, f"{milliseconds:.0f}"]

    header = ["Rows", "Servers", "Table, GB each", "Index, GB each", "Build, minutes", "Top 10, ms"]
    method = f"""These are **estimates**, worked out from the figures above and never run.
Sizes and times grow in step with a server's rows. For searches that is cautious: on the tenfold
table of [Performance](performance.md), a top 10 grew by much less.
Each shard adds {cost_of_shard:.2f} ms, its share of the time on {most} shards. They assume an index
that fits in memory, and leave out the network."""
    return f"{method}\n\n{table(header, (row(*case) for case in ESTIMATED))}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.shards", description=__doc__)
    add_data(parser)
    add_page(parser)
    options = parser.parse_args()

    corpus = Corpus(options.corpus, options.rows)
    questions = random.Random(1).choices(options.queries.read_text().splitlines(), k=options.count)
    searches = [Statement(TOP, (question,)).with_literals() for question in questions]
    settings = SETTINGS | {"shared_buffers": "1GB"}
    with ExitStack() as stack:
        coordinator, *shards = (
            stack.enter_context(Cluster()).create(settings).start()
            for _ in range(1 + max(SHARD_COUNTS))
        )

        def database(name: str) -> Connection:
            return stack.enter_context(new_database(coordinator, name))

        small = measure_single(database("tenth"), corpus, range(0, len(corpus), 10), searches)
        whole = measure_single(single := database("whole"), corpus, range(len(corpus)), searches)
        sharded = {}
        for count in SHARD_COUNTS:
            attach(db := database(f"shards_{count}"), shards[:count], corpus)
            for search in searches:
                if db.execute(search).fetchall() != single.execute(search).fetchall():
                    raise SystemExit(f"{count} shards and one table differ on:\n{search}")
            sharded[count] = measure_sharded(db, shards[0], searches)

    conditions = (
        f"{machine()}; {pg_config('--version')}; {options.count} of {options.queries.name}."
    )
    blocks = [conditions, measured(small, whole, sharded), "## Larger tables"]
    write_figures("\n\n".join([*blocks, estimates(whole, sharded)]) + "\n", options.into)


if __name__ == "__main__":
    main()
