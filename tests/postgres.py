"""A real PostgreSQL of the tests' own, on loopback, in a temporary directory."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
lazy import psycopg

lazy from hellig.store.postgres.schema import prepare
lazy from hellig.store.postgres.server import Server

NOT_INSTALLED = "PostgreSQL is not installed (Debian: apt-get install postgresql)"
PASSWORD = "only-for-these-tests"


def find_programs():
    """Return the directory that holds the server's programs, or None."""
    debian = glob.glob("/usr/lib/postgresql/*/bin/initdb")
    debian.sort(key=lambda path: float(Path(path).parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    return Path(initdb).resolve().parent if initdb else None


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """Use `with`, or `start` and `remove`. Its port and data last through `stop` and `start`.

    Settings are PostgreSQL's defaults, fsync included, except for those given as keywords.
    """

    def __init__(self, inside=None, **settings):
        self._programs = find_programs()
        if not self._programs:
            raise RuntimeError(NOT_INSTALLED)
        self.directory = Path(tempfile.mkdtemp(prefix="hellig-postgres-", dir=inside))
        self.data, self.log = self.directory / "data", self.directory / "log"
        self.port = find_free_port()
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        self._numbers = itertools.count(1)
        self._has_template = False
        self.account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.directory, "nobody")
            self.account = {"user": "nobody", "extra_groups": [], "group": 65534}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.remove()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self.data, *arguments]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, **self.account
        )
        if done.returncode:
            logged = self.log.read_text()[-2000:] if self.log.exists() else ""
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}{logged}")

    @property
    def running(self):
        return (self.data / "postmaster.pid").exists()

    def start(self):
        if not self.data.exists():
            (password := self.directory / "password").write_text(PASSWORD)
            password.chmod(0o644)
            access = "--username=hellig", "--auth=scram-sha-256", f"--pwfile={password}"
            self._run("initdb", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
            with (self.data / "postgresql.conf").open("a") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
        if not self.running:
            self._run("pg_ctl", "start", "--wait", "--log", self.log)
        return self

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash: the next start recovers from the log."""
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self.directory)

    def url(self, database):
        return f"postgresql://hellig:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def new_database(self, migrated=True):
        """Return the URL of an empty store, or of a database with nothing in it."""
        if migrated and not self._has_template:
            self.execute("CREATE DATABASE migrated")
            prepare(Server(self.url("migrated")))
            self._has_template = True
        name = f"store{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def skip_or_fail(reason):
    if os.environ.get("HELLIG_TEST_NO_SKIPS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


@contextlib.contextmanager
def run_pgbouncer(postgres, url, **settings):
    """Yield the URL by which a PgBouncer with `settings` reaches the database at `url`."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        skip_or_fail("PgBouncer is not installed (Debian: apt-get install pgbouncer)")
    port = find_free_port()
    (users := postgres.directory / "users.txt").write_text(f'"hellig" "{PASSWORD}"')
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    settings |= {"auth_type": "scram-sha-256", "auth_file": users}
    (config := postgres.directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
        + "".join(f"{name} = {value}\n" for name, value in settings.items())
    )
    command = [program, config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **postgres.account) as process:
        try:
            assert any(b"process up" in line for line in process.stderr)
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        skip_or_fail(NOT_INSTALLED)
    # Tests may crash PostgreSQL but not the machine, so the page cache is as good as the disk.
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.start().drop_database(url)
