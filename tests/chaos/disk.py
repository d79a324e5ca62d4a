"""A disk that can be filled: a small tmpfs where one may be mounted, else a file size limit."""

import contextlib
import errno
import resource
import sqlite3
import subprocess
from pathlib import Path


@contextlib.contextmanager
def create_small_disk(directory: Path):
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", directory]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield Tmpfs(directory) if mounted else SizeLimit(directory)
    finally:
        if mounted:
            subprocess.run(["umount", directory], check=True)


class Disk:
    def __init__(self, directory):
        self.store = directory / "hellig.db"

    def _truncate_wal(self):
        """SQLite writes over its old log, and would not notice a full disk until that ran out."""
        with contextlib.closing(sqlite3.connect(self.store, timeout=10)) as database:
            while database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                pass


class Tmpfs(Disk):
    name = "a full tmpfs"

    def fill(self, server):
        self._truncate_wal()
        with open(self.store.with_name("ballast"), "wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self, server):
        self.store.with_name("ballast").unlink()


class SizeLimit(Disk):
    name = "a file size limit"

    def fill(self, server):
        self._truncate_wal()
        # The limit binds the tool's log too, so it leaves room for that.
        self._set_limit(server, (server.directory / "starts.log").stat().st_size + 10_000)

    def free(self, server):
        if server.is_running:
            self._set_limit(server, resource.RLIM_INFINITY)

    def _set_limit(self, server, size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
