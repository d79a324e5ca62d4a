"""Starts the bots under measurement, each in a process and a folder of its own."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import profiling

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers"
_INHERITED = ("PATH", "HOME", "LANG")  # No real token or proxy setting reaches a bot.
_TIMEOUT_SECONDS = 300


class CannotRun(Exception):
    """Something that a benchmark needs is missing, or has failed."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    profiled: bool = False


@dataclass
class Lab:
    """One run's settings. `folder` is beside the code, since /tmp is often not a real disk."""

    folder: Path
    quick: bool = False
    profile: Path | None = None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def hellig(self, module: str, *arguments: object) -> Command:
        start = ["-m", module]
        if self.profile:
            start = profiling.get_python_arguments(self.profile, module)
        return Command([sys.executable, *start, *map(str, arguments)], bool(self.profile))

    def serve(self, app: str = "app.py") -> Command:
        return self.hellig("hellig", "serve", ROOT / "benchmarks/bots" / app)

    async def result(self, command: Command, folder: Path | None = None) -> dict[str, float]:
        """Run a command to its end, and return the JSON that it prints last."""
        async with running(command, folder or self.new_folder()) as process:
            await process.ended()
        return process.read_result()

    async def interleave_commands(self, commands: Sequence[Command]) -> list[dict[str, float]]:
        """Run commands that take short turns, so that the cores' speed is the same for all.

        Each writes a byte to its standard input when it is ready, and reads one to go on.
        """
        loop = asyncio.get_running_loop()

        async def wait_until_ready(channel: socket.socket) -> bool:
            return bool(await asyncio.wait_for(loop.sock_recv(channel, 1), _TIMEOUT_SECONDS))

        async with contextlib.AsyncExitStack() as stack:
            processes, channels = [], []
            for command in commands:
                channel, stdin = socket.socketpair()
                stack.enter_context(channel).setblocking(False)
                with stdin:
                    starting = running(command, self.new_folder(), stdin=stdin)
                    processes.append(await stack.enter_async_context(starting))
                channels.append(channel)
            channels = [channel for channel in channels if await wait_until_ready(channel)]
            while channels:
                for channel in channels[:]:
                    channel.send(b".")
                    if not await wait_until_ready(channel):
                        channels.remove(channel)
                channels.reverse()
            for process in processes:
                await process.ended()
        return [process.read_result() for process in processes]


def peer(name: str, *arguments: object) -> Command:
    python = str(PEERS / "bin/python")
    return Command([python, "-m", f"benchmarks.peers.{name}", *map(str, arguments)])


class Process:
    def __init__(self, child: asyncio.subprocess.Process, command: Command, log: Path) -> None:
        self._child, self._command, self._log = child, command, log

    @property
    def usage(self) -> psutil.Process:
        return psutil.Process(self._child.pid)

    def cpu_seconds(self) -> float:
        times = self.usage.cpu_times()
        return float(times.user + times.system)

    def warmed_up(self) -> None:
        if self._command.profiled:
            self._child.send_signal(profiling.WARMED_UP)

    def output(self) -> str:
        return self._log.read_text()

    def read_result(self) -> dict[str, float]:
        lines = self.output().splitlines()
        return dict(json.loads(next(line for line in reversed(lines) if line.startswith("{"))))

    async def ended(self) -> None:
        try:
            status = await asyncio.wait_for(self._child.wait(), _TIMEOUT_SECONDS)
        except TimeoutError:
            raise CannotRun(f"It did not finish in {_TIMEOUT_SECONDS} s.") from None
        if status:
            raise CannotRun(f"It exited with status {status}.")


@contextlib.asynccontextmanager
async def running(
    command: Command,
    folder: Path,
    settings: Mapping[str, str] = {},
    stdin: socket.socket | None = None,
) -> AsyncIterator[Process]:
    """Run a command for the length of the block. A failure inside carries the command's log."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "adapters")]),
        "HELLIG_ALLOW": "*",
        "HELLIG_PACING": "off",
        **settings,
    }
    with (log := folder / "output.log").open("w") as output:
        child = await asyncio.create_subprocess_exec(
            *command.words, cwd=folder, env=env, stdin=stdin, stdout=output, stderr=output
        )
    process = Process(child, command, log)
    try:
        yield process
    except Exception as error:
        error.add_note(f"Output of {' '.join(command.words)}:\n{process.output()[-3000:]}")
        raise
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.terminate()
            try:
                await asyncio.wait_for(child.wait(), 30)
            except TimeoutError:
                child.kill()
                await child.wait()
