"""Fixtures: real servers from $PG_CONFIG, which must have the extension installed."""

import itertools
import random
import re
from contextlib import ExitStack

import pytest
from harness import SEED, Cluster, Database, TextGenerator
from harness.database import start_with_extension

CRASH = re.compile(r"was terminated by signal|PANIC:|TRAP:")

database_numbers = itertools.count()


def pytest_report_header():
    return f"SEED={SEED}"


@pytest.fixture(scope="session")
def cluster():
    """The server that most tests share. Do not stop it, and drop any role that you create."""
    with Cluster() as cluster:
        yield start_with_extension(cluster, {})


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_cluster(cleanup):
    """new_cluster(**settings) starts a server of the test's own, with the extension created."""
    return lambda **settings: start_with_extension(cleanup.enter_context(Cluster()), settings)


@pytest.fixture
def new_standby(cleanup):
    """new_standby(primary, **settings) starts a hot standby."""
    return lambda primary, **settings: cleanup.enter_context(primary.standby(settings))


@pytest.fixture
def new_database(cluster):
    """new_database(options) makes a database and returns its name. Fails the test on a crash."""
    names = []
    log_start = len(cluster.log_text())

    def create(options=""):
        names.append(f"test_{next(database_numbers)}")
        with cluster.connect() as admin:
            admin.execute(f"CREATE DATABASE {names[-1]} STRATEGY file_copy {options}")
        return names[-1]

    yield create
    log = cluster.log_text()[log_start:]
    if CRASH.search(log):
        cluster.stop(immediate=True)
        cluster.start()
        pytest.fail(f"the server crashed:\n{log[-4000:]}")
    with cluster.connect() as admin:
        for name in names:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def connect(cluster, new_database):
    """connect() opens one more connection to the test's database; also connect(dbname, user=)."""
    default = new_database()
    connections = []

    def open_connection(dbname=default, **options):
        connections.append(Database.open(cluster, dbname, **options))
        return connections[-1]

    yield open_connection
    for connection in connections:
        connection.close()


@pytest.fixture
def db(connect):
    """A connection to a fresh database that has the extension."""
    return connect()


@pytest.fixture
def rng(request):
    """Depends only on SEED and the test's name, so a test can be repeated alone."""
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture
def text(rng):
    return TextGenerator(rng)
