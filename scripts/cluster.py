"""Throwaway PostgreSQL clusters, shared by the tests, the demo and the benchmark.

A cluster lives in a temporary directory and listens only on a Unix socket inside it.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

SUPERUSER = "postgres"
PORT = 5432

Settings = Mapping[str, object]


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)


def pg_config(option: str, program: str | Path | None = None) -> str:
    """Asks `program`, or else $PG_CONFIG, or else the pg_config on PATH."""
    program = program or os.environ.get("PG_CONFIG", "pg_config")
    return subprocess.check_output([program, option], text=True).strip()


def server_account() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root, as which Postgres refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Cluster:
    """An empty directory until `create`; as a context manager, removed on exit.

    To keep a cluster between runs, give it a `directory` and call `stop` instead.
    """

    def __init__(
        self, pg_config_path: str | Path | None = None, directory: Path | None = None
    ) -> None:
        self._pg_config_path = pg_config_path
        self._postmaster: subprocess.Popen[bytes] | None = None
        self.bindir = Path(pg_config("--bindir", pg_config_path))
        self.directory = (directory or Path(tempfile.mkdtemp(prefix="bm25-"))).resolve()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data = self.directory / "data"
        self.log = self.directory / "server.log"
        if account := server_account():
            os.chown(self.directory, account["user"], account["group"])

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def create(self, settings: Settings | None = None, initdb: Sequence[str] = ()) -> Cluster:
        """Runs initdb, with any further arguments, and leaves the server stopped."""
        defaults = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        self.run("initdb", f"--username={SUPERUSER}", *defaults, *initdb)
        return self._listen().configure(settings or {})

    def configure(self, settings: Settings) -> Cluster:
        """Adds settings, which take effect at the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                escaped = str(value).replace("'", "''")
                file.write(f"{name} = '{escaped}'\n")
        return self

    def start(self) -> Cluster:
        """Returns once connections are accepted."""
        with self.log.open("ab") as log:
            # Its own session keeps the terminal's Ctrl-C away from the server.
            postmaster = self._postmaster = subprocess.Popen(
                [self.bindir / "postgres"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._process_options(),
            )

        def is_ready() -> bool:
            if postmaster.poll() is not None:
                raise RuntimeError(f"the server did not start:\n{self.log_text()[-4000:]}")
            return psycopg.pq.PGconn.ping(self.conninfo().encode()) == psycopg.pq.Ping.OK

        wait_until(is_ready, "the server to start")
        return self

    def stop(self, immediate: bool = False) -> None:
        """A fast shutdown, or an immediate one that makes the next start replay WAL."""
        if self._postmaster:
            self._postmaster.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._postmaster.wait()

    def restart(self) -> Cluster:
        self.stop()
        return self.start()

    def kill(self) -> None:
        """Sends SIGKILL to every process of the server."""
        assert self._postmaster, "the server was never started"
        postmaster = psutil.Process(self._postmaster.pid)
        postmaster.suspend()  # so that it forks nothing after we list its children
        processes = [postmaster, *postmaster.children()]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._postmaster.wait()
        wait_until(lambda: all(map(_has_ended, processes)), "the server's processes to end")

    def destroy(self) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self.directory)

    def standby(self, settings: Settings | None = None) -> Cluster:
        """A running hot standby of this cluster, which the caller destroys."""
        standby = Cluster(self._pg_config_path)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self.run("pg_basebackup", f"--pgdata={standby.data}", *options)
        return standby._listen().configure(settings or {}).start()

    def catch_up(self, primary: Cluster) -> None:
        """Waits until this standby has replayed all that `primary` has logged."""
        with primary.connect() as source, self.connect() as replica:
            # A commit after a WAL record flushes whatever came before it.
            source.execute("SET synchronous_commit = local")
            target = source.execute("SELECT pg_logical_emit_message(true, '', '')").fetchone()
            behind = "SELECT WHERE pg_last_wal_replay_lsn() < %s::pg_lsn"
            wait_until(lambda: not replica.execute(behind, target).rowcount, "WAL replay")

    def promote(self) -> None:
        self.run("pg_ctl", "promote", "--wait")

    def conninfo(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return make_conninfo(
            host=str(self.directory), port=PORT, dbname=dbname, user=user, client_encoding="UTF8"
        )

    def connect(self, dbname: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.conninfo(dbname), autocommit=True)

    def environment(self, dbname: str = "postgres") -> dict[str, str]:
        """Our environment with its PG* variables replaced, so that clients reach only us."""
        inherited = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        return inherited | {
            "PGDATA": str(self.data),
            "PGHOST": str(self.directory),
            "PGPORT": str(PORT),
            "PGUSER": SUPERUSER,
            "PGDATABASE": dbname,
            "PGCLIENTENCODING": "UTF8",
        }

    def run(self, program: str, *arguments: str | Path, stdin: str = "") -> str:
        """Runs one of Postgres's programs in `directory`, against this cluster."""
        result = subprocess.run(
            [self.bindir / program, *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
            **self._process_options(),
        )
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")
        return str(result.stdout)

    def log_text(self) -> str:
        return self.log.read_text(errors="replace")

    def _listen(self) -> Cluster:
        return self.configure({"listen_addresses": "", "unix_socket_directories": self.directory})

    def _process_options(self) -> dict[str, Any]:
        return {"cwd": self.directory, "env": self.environment(), **server_account()}


def _has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
