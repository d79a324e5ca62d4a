"""What the peers need: an environment of their own, Redis and Restate."""

import asyncio
import contextlib
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator

from benchmarks.processes import PEERS, ROOT, CannotRun, Command, Lab, running

RESTATE_VERSION = "1.8.1"
PEER_PYTHON_VERSION = "3.14"  # aiogram has no build for 3.15.


def install_peers() -> None:
    requirements, stamp = ROOT / "benchmarks/peers/requirements.txt", PEERS / "installed.txt"
    expected = f"# Python {PEER_PYTHON_VERSION}\n{requirements.read_text()}"
    if stamp.exists() and stamp.read_text() == expected:
        return
    print(f"Installing the peers into {PEERS.name}", file=sys.stderr)
    # uv finds the interpreter even where .python-version makes a pyenv shim refuse to run it.
    create = [sys.executable, "-m", "uv", "venv", "--quiet", "--no-project", "--clear", "--seed"]
    create += ["--no-python-downloads", "--python", PEER_PYTHON_VERSION, str(PEERS)]
    if subprocess.run(create).returncode:
        raise CannotRun(
            f"The peers need Python {PEER_PYTHON_VERSION}. "
            f"Install it, as with `uv python install {PEER_PYTHON_VERSION}`."
        )
    subprocess.run([PEERS / "bin/pip", "install", "-q", "-r", requirements], check=True)
    stamp.write_text(expected)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _redis_server() -> str:
    """Use the system's Redis, or else put conda-forge's beside the peers."""
    prefix = PEERS / "redis"
    if found := shutil.which("redis-server") or shutil.which("redis-server", path=prefix / "bin"):
        return found
    if not shutil.which("micromamba"):
        raise CannotRun("aiogram needs Redis. Install it, as with `apt install redis-server`.")
    create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
    subprocess.run([*create, "redis-server"], check=True)
    return str(prefix / "bin/redis-server")


def find_restate_server() -> str:
    """Return Restate's server, installing it beside the peers on first use."""
    prefix = PEERS / "restate"
    if not prefix.exists():
        if not shutil.which("npm"):
            raise CannotRun("Restate's server comes from npm. Install Node.js.")
        options = ["--prefix", str(prefix), "--silent", "--ignore-scripts", "--no-audit"]
        subprocess.run(
            ["npm", "install", *options, f"@restatedev/restate-server@{RESTATE_VERSION}"],
            check=True,
        )
    return str(next(prefix.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")))


@contextlib.asynccontextmanager
async def redis(lab: Lab) -> AsyncIterator[str]:
    """Yield the URL of an empty Redis that syncs each write before it answers."""
    port = free_port()
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    command = Command([_redis_server(), "--bind", "127.0.0.1", "--port", str(port), *durable])
    async with running(command, lab.new_folder()) as server:
        async with asyncio.timeout(30):
            while "Ready to accept connections" not in server.output():
                await asyncio.sleep(0.02)
        yield f"redis://127.0.0.1:{port}"
