"""Stores for tests, on SQLite and on a real PostgreSQL server."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pytest


def server_programs():
    """The folder that holds `initdb` and `pg_ctl`, or None. Debian keeps them off PATH."""
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found and find_spec("psycopg") else None


class Server:
    """A server of our own, which listens only on a socket in its folder."""

    def __init__(self, folder, *, fsync):
        self.folder, self._names = Path(folder), count(1)
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        with open(self.folder / "data/postgresql.conf", "a") as settings:
            print(f"listen_addresses = ''\nunix_socket_directories = '{folder}'", file=settings)
            print(f"port = 5432\nfsync = {fsync}", file=settings)

    def _run(self, program, *args, check=True):
        command = [server_programs() / program, "-D", self.folder / "data", *args]
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()

    def start(self):
        self._run("pg_ctl", "start", "-w", "-t", "120", "-l", self.folder / "server.log")

    def stop(self, check=True):
        """Stop as a crash does: with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate", check=check)

    def url(self, name, user="postgres"):
        return f"postgresql://{user}@{quote(str(self.folder), safe='')}:5432/{name}"

    def sql(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"store_{next(self._names)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@contextmanager
def running_server(*, fsync=True):
    # Not under pytest's folders: the server's user cannot enter them, and socket paths are short.
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        server = Server(folder, fsync=fsync)
        try:
            server.start()
            yield server
        finally:
            server.stop(check=False)


@contextmanager
def running_pooler(server, url, mode, **settings):
    """PgBouncer in front of `server`, on a socket of its own. Yields `url` as it leads there."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    with tempfile.TemporaryDirectory(prefix="pool-") as folder:
        if server.user:
            shutil.chown(folder, server.user)
        settings |= {"pool_mode": mode, "unix_socket_dir": folder, "listen_port": 5432}
        lines = ["[databases]", f"* = host={server.folder} port=5432 user=postgres", "[pgbouncer]"]
        lines += ["auth_type = any", *(f"{name} = {value}" for name, value in settings.items())]
        Path(folder, "pool.ini").write_text("\n".join(lines))
        quiet = {"stderr": subprocess.DEVNULL, "cwd": folder, "user": server.user}
        with subprocess.Popen([program, "pool.ini"], **quiet) as pooler:
            try:
                with socket.socket(socket.AF_UNIX) as probe:
                    while probe.connect_ex(f"{folder}/.s.PGSQL.5432"):
                        assert pooler.poll() is None, "PgBouncer did not start"
                        time.sleep(0.01)
                yield url.replace(quote(str(server.folder), safe=""), quote(folder, safe=""))
            finally:
                pooler.kill()


@pytest.fixture(scope="session")
def postgres_server():
    """One server for each test process. A test that stops it must start it again."""
    if server_programs() is None:
        pytest.skip("PostgreSQL's server or psycopg is not installed")
    with running_server(fsync=False) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """A fresh, empty database."""
    url = postgres_server.new_database()
    yield url
    postgres_server.drop(url)


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    """Where a store can be made, as text: once a SQLite path, and once a PostgreSQL URL."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres_url")
