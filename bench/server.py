"""One engine's cluster, whose loaded tables and indexes are kept from run to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

from scripts.cluster import Cluster, Settings

from .corpus import COLUMNS, TABLE, Corpus
from .engines import Engine
from .workloads import Layout

Connection = psycopg.Connection[Any]

SETTINGS = {
    "shared_buffers": "4GB",
    "maintenance_work_mem": "512MB",
    "work_mem": "64MB",  # keeps GIN's bitmaps exact
    "max_wal_size": "3GB",
    "synchronous_commit": "off",
    "autovacuum": "off",
    "jit": "off",
}
PARTITIONS = 8
SCRATCH = "scratch"


def value(connection: Connection, statement: str) -> Any:
    return connection.execute(statement).fetchall()[0][0]


def copy_rows(connection: Connection, rows: bytes) -> None:
    with connection.cursor().copy(f"COPY docs ({COLUMNS}) FROM STDIN") as copy:
        copy.write(rows)


def index_megabytes(connection: Connection) -> float:
    return float(value(connection, "SELECT pg_relation_size('ix')")) / 2**20


@dataclass
class Server:
    engine: Engine
    cluster: Cluster
    corpus: Corpus
    settings: Settings

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self.cluster.data.exists():
            self.cluster.create()
        self._configure({}).start()
        try:
            yield
        finally:
            self.cluster.stop()

    @contextmanager
    def restarted_with(self, settings: Settings) -> Iterator[None]:
        self._configure(settings).restart()
        try:
            yield
        finally:
            self._configure({}).restart()

    def table(self, layout: Layout) -> Connection:
        """A connection to the layout's database, which is loaded if need be."""
        if layout.value not in self._databases():
            self._load(layout)
        connection = self.cluster.connect(layout.value)
        if self.engine.extension:
            connection.execute(f"CREATE EXTENSION IF NOT EXISTS {self.engine.extension} CASCADE")
        if self.engine.needs_btree(layout):
            connection.execute("CREATE INDEX IF NOT EXISTS by_tenant ON docs (tenant)")
        return connection

    def prepare(self, layout: Layout) -> None:
        """Builds the layout's index unless it is there, and reads everything into memory."""
        with self.table(layout) as connection:
            if not value(connection, "SELECT to_regclass('ix')"):
                connection.execute(self.engine.builds[layout])
                self.settle(connection)
            # The heap goes first, so that the indexes stay if not all of it fits.
            connection.execute(
                """SELECT pg_prewarm(oid) FROM pg_class
                WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')
                ORDER BY relkind DESC"""
            )

    def drop_extension(self) -> None:
        """With it go the indexes, so that the next ones are made by the installed version."""
        for name in self._databases() & {layout.value for layout in Layout}:
            with self.cluster.connect(name) as connection:
                connection.execute(f"DROP EXTENSION IF EXISTS {self.engine.extension} CASCADE")

    @contextmanager
    def scratch_copy(self) -> Iterator[Connection]:
        """The database `SCRATCH`: a copy of the main one, to be written to."""
        self.prepare(Layout.MAIN)
        with self._new_database(SCRATCH, f"TEMPLATE {Layout.MAIN.value} STRATEGY file_copy") as db:
            db.execute("SELECT pg_prewarm('docs'), pg_prewarm('docs_pkey'), pg_prewarm('ix')")
            yield db
        self._administer(f"DROP DATABASE {SCRATCH} WITH (FORCE)")

    @staticmethod
    def settle(connection: Connection) -> None:
        """Marks every page all-visible, and leaves no writing to disturb what is timed next."""
        connection.execute("VACUUM (FREEZE, ANALYZE) docs")
        connection.execute("CHECKPOINT")

    def _configure(self, changes: Settings) -> Cluster:
        """Starts from an empty file, so that nothing is left of an earlier run's settings."""
        (self.cluster.data / "postgresql.conf").write_text("")
        preloaded = self.engine.extension if self.engine.needs_preloading else ""
        own = {
            "listen_addresses": "",
            "unix_socket_directories": self.cluster.directory,
            "shared_preload_libraries": preloaded,
        }
        return self.cluster.configure({**self.settings, **changes, **own})

    def _load(self, layout: Layout) -> None:
        rows = layout.rows(len(self.corpus))
        # Under another name until it is whole, so that an interrupted load is not kept.
        with self._new_database("loading") as connection:
            connection.execute("CREATE EXTENSION pg_prewarm")
            if layout is Layout.PARTITIONS:
                connection.execute(f"{TABLE} PARTITION BY HASH (id)")
                for n in range(PARTITIONS):
                    bounds = f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {n})"
                    connection.execute(f"CREATE TABLE docs_{n} PARTITION OF docs {bounds}")
            else:
                connection.execute(TABLE)
            for start in range(0, rows, 100_000):
                batch = range(start, min(start + 100_000, rows))
                copy_rows(connection, b"".join(self.corpus.rows(batch)))
            connection.execute("ALTER TABLE docs ADD PRIMARY KEY (id)")
            self.settle(connection)
        self._administer(f"ALTER DATABASE loading RENAME TO {layout.value}")

    def _new_database(self, name: str, options: str = "") -> Connection:
        self._administer(f"DROP DATABASE IF EXISTS {name}")
        self._administer(f"CREATE DATABASE {name} {options}")
        return self.cluster.connect(name)

    def _databases(self) -> set[str]:
        with self.cluster.connect() as connection:
            return set(value(connection, "SELECT array_agg(datname::text) FROM pg_database"))

    def _administer(self, statement: str) -> None:
        with self.cluster.connect() as connection:
            connection.execute(statement)
