"""The examples for client libraries, run as their users would run them."""

import socket
import subprocess
import sys

import psycopg
import pytest
from harness import Reference, assert_top, output_of, wait_until

from scripts.cluster import server_account

DJANGO = [sys.executable, "-m", "django"]
DJANGO_OPTIONS = ["--pythonpath=examples/django", "--settings=settings"]
CLIENTS = {
    "psycopg": [sys.executable, "examples/python/with_psycopg.py"],
    "sqlalchemy": [sys.executable, "examples/python/with_sqlalchemy.py"],
    "django": [*DJANGO, "search", *DJANGO_OPTIONS],
    "node-postgres": ["node", "examples/node/search.js"],
}


@pytest.fixture
def environment(cluster, db):
    """Leads to a database that Django's migration has set up."""
    environment = cluster.environment(db.info.dbname)
    db.execute("DROP EXTENSION bm25")
    output_of(*DJANGO, "migrate", *DJANGO_OPTIONS, env=environment)
    return environment


@pytest.fixture
def reference(db, environment, text):
    rows = {f"{number} {text.words(3)}": text.words(1, 40) for number in range(2000)}
    db.load("articles (title, body)", rows.items())
    db.execute("VACUUM ANALYZE articles")
    return Reference({title: (title, body) for title, body in rows.items()})


@pytest.fixture
def pgbouncer(cluster, environment):
    """The environment of a client of PgBouncer, which shares one server connection."""
    port = 6432
    settings = cluster.directory / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host={cluster.directory} port={environment['PGPORT']} user=postgres\n"
        f"[pgbouncer]\nunix_socket_dir = {cluster.directory}\nlisten_port = {port}\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    settings.chmod(0o644)

    def is_listening():
        assert process.poll() is None
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"{cluster.directory}/.s.PGSQL.{port}") == 0

    with subprocess.Popen(["/usr/sbin/pgbouncer", settings], **server_account()) as process:
        try:
            wait_until(is_listening, "PgBouncer")
            yield environment | {"PGPORT": str(port)}
        finally:
            process.terminate()


def check_client(client, environment, reference, text):
    words = f"{text.vocabulary[3]} {text.vocabulary[40]}"
    lines = output_of(*CLIENTS[client], f"{words}'; -- %s $1", env=environment).splitlines()
    hits = [(title, float(score)) for score, title in (line.split("\t") for line in lines)]
    assert_top(hits, reference.scores(f"{words} 1", weights=[3, 1]), 10)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_ranks_through_the_index(client, cluster, db, environment, reference, text):
    if client == "sqlalchemy":
        db.execute("DROP INDEX articles_search")  # the example makes its own
    log_plans = "-c session_preload_libraries=auto_explain -c auto_explain.log_min_duration=0"
    log_start = len(cluster.log_text())

    check_client(client, environment | {"PGOPTIONS": log_plans}, reference, text)

    assert "BM25 Ranked" in cluster.log_text()[log_start:]


def test_the_django_migration_agrees_with_the_model_and_reverses(db, environment):
    assert db.value("SELECT pg_get_indexdef('articles_search'::regclass)").endswith(
        "USING bm25 (title, body) WITH (weights='3, 1')"
    )
    output_of(*DJANGO, "makemigrations", "--check", *DJANGO_OPTIONS, env=environment)
    output_of(*DJANGO, "migrate", "articles", "zero", *DJANGO_OPTIONS, env=environment)
    assert db.column("SELECT extname FROM pg_extension") == ["plpgsql"]


def test_clients_share_a_connection_through_pgbouncer(pgbouncer, reference, text):
    for client in CLIENTS:
        check_client(client, pgbouncer, reference, text)

    address = {key: pgbouncer[f"PG{key.upper()}"] for key in ("host", "port", "user")}
    address |= {"dbname": pgbouncer["PGDATABASE"], "autocommit": True, "prepare_threshold": None}
    search = """SELECT title, bm25_score(articles, %(query)s, k1 => %(k1)s) AS score FROM articles
                WHERE articles @@@ %(query)s ORDER BY score DESC LIMIT 10"""
    with psycopg.connect(**address) as first, psycopg.connect(**address) as second:
        for connection, k1 in [(first, 0.5), (second, 2)] * 3:
            query = text.query()
            hits = connection.execute(search, {"query": query, "k1": k1}).fetchall()
            assert_top(hits, reference.scores(query, k1=k1, weights=[3, 1]), 10)
