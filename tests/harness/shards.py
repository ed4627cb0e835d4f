"""A table over two shards, on postgres_fdw or on Citus, beside one table with all its rows."""

import random
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from scripts.cluster import Cluster

from .database import Database, start_with_extension
from .text import SEED, TextGenerator

COLUMNS = "(id int, title text, body text, tenant int, likes int, seen timestamptz, mood mood)"
INDEX = "USING bm25 (title, body, tenant, likes) WITH (weights = '2, 1')"
# Every plan that a shard runs is in its log.
LOGGED = {"session_preload_libraries": "auto_explain", "auto_explain.log_min_duration": 0}
LOGGED |= {"auto_explain.log_analyze": "on", "auto_explain.log_timing": "off"}


@dataclass
class Sharded:
    """`docs` has tenant 0 on the first shard and the others on the second; `whole` has them all."""

    engine: str
    coordinator: Cluster
    shards: list[Cluster]
    words: list[str]
    rows: list[tuple]

    @contextmanager
    def logs(self):
        """Yields a list that is filled with what each shard logs meanwhile."""
        starts, texts = [len(shard.log_text()) for shard in self.shards], []
        yield texts
        texts += [s.log_text()[start:] for s, start in zip(self.shards, starts, strict=True)]

    @contextmanager
    def second_shard_down(self):
        self.shards[1].stop()
        try:
            yield
        finally:
            self.shards[1].start()


def skewed_rows(text, rng):
    """Tenant 0 has a few short texts, in which the others' rarest words are the commonest."""
    swapped = dict(zip(text.vocabulary[:40], text.vocabulary[39::-1], strict=True))
    rows = []
    for key, title, body in text.documents(3000):
        tenant = rng.choices([0, 1, 2], [2, 5, 5])[0]
        if tenant == 0:
            body = " ".join(swapped.get(word, word) for word in body.split()[:8])
        seen, mood = rng.choice(["2001-01-01", "2999-01-01"]), rng.choice(["sad", "glad"])
        rows.append((key, title, body, tenant, rng.randrange(1000), seen, mood))
    return rows


def link_by_fdw(db, shards):
    db.execute(f"""CREATE EXTENSION postgres_fdw; CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE docs {COLUMNS} PARTITION BY LIST (tenant)""")
    for number, (shard, tenants) in enumerate(zip(shards, ["0", "1, 2"], strict=True)):
        with shard.connect() as remote:
            remote.execute(f"""CREATE TYPE mood AS ENUM ('sad', 'glad');
                CREATE TABLE "Docs" {COLUMNS}; CREATE INDEX docs_search ON "Docs" {INDEX};
                ALTER TABLE "Docs" RENAME body TO "the text" """)
        db.execute(f"""
            CREATE SERVER shard_{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS
                (host '{shard.directory}', dbname 'postgres', async_capable 'on', batch_size '500');
            CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{number};
            CREATE FOREIGN TABLE docs_{number} PARTITION OF docs FOR VALUES IN ({tenants})
                SERVER shard_{number} OPTIONS (table_name 'Docs');
            ALTER FOREIGN TABLE docs_{number} ALTER body OPTIONS (column_name 'the text')""")


def link_by_citus(coordinator, shards):
    for cluster in (coordinator, *shards):
        # Citus would otherwise reach itself over TCP, and report its use to its makers.
        own = {"citus.local_hostname": cluster.directory, "citus.enable_statistics_collection": 0}
        with (
            cluster.configure({"shared_preload_libraries": "citus"} | own).restart().connect() as c
        ):
            c.execute("CREATE EXTENSION citus")
    with coordinator.connect() as admin:
        admin.execute("SELECT citus_set_coordinator_host(%s, 5432)", [str(coordinator.directory)])
        for shard in shards:
            admin.execute("SELECT citus_add_node(%s, 5432)", [str(shard.directory)])
        admin.execute(f"CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE docs {COLUMNS}")
        admin.execute("SELECT create_distributed_table('docs', 'tenant', shard_count => 4)")


@contextmanager
def sharded_on(engine):
    rng = random.Random(SEED)
    text = TextGenerator(rng)
    rows = skewed_rows(text, rng)
    with ExitStack() as stack:
        coordinator, *shards = [
            start_with_extension(stack.enter_context(Cluster()), settings)
            for settings in ({}, LOGGED, LOGGED)
        ]
        if engine == "citus":
            link_by_citus(coordinator, shards)
        with Database.open(coordinator) as db:
            if engine == "postgres_fdw":
                link_by_fdw(db, shards)
            db.execute(f"CREATE TABLE whole {COLUMNS}")
            for table in ("docs", "whole"):
                db.execute(f"CREATE INDEX {table}_search ON {table} {INDEX}")
                db.load(table, rows)
                db.execute(f"ANALYZE {table}")
        yield Sharded(engine, coordinator, shards, text.vocabulary, rows)
