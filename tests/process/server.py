"""`hellig serve` as a real process, against loopback platforms."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

PLATFORMS = {kind.name: kind for kind in (FakeSlack, FakeDiscord, FakeTelegram)}
# The developer's own tokens and store must never reach a test's bot.
_INHERITED = ("PATH", "HOME", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH")


@contextlib.asynccontextmanager
async def loopback_platforms():
    async with contextlib.AsyncExitStack() as stack:
        platforms = [kind() for kind in PLATFORMS.values()]
        for platform in platforms:
            await platform.start()
            stack.push_async_callback(platform.stop)
        yield platforms


async def wait_until(condition, description, timeout=60):
    """Return the first truthy result. It polls, since another process makes the change."""
    try:
        async with asyncio.timeout(timeout):
            while not (result := condition()):
                await asyncio.sleep(0.02)
    except TimeoutError:
        raise AssertionError(f"Timed out after {timeout} s waiting for {description}.") from None
    return result


class Server:
    """Serves `app` from `directory`, any number of times. Leaving `async with` kills it."""

    def __init__(self, app: Path, directory: Path, platforms, settings: Mapping[str, str]):
        self.app, self.directory, self.platforms = app, directory, platforms
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        for platform in platforms:
            self.env |= platform.env
        self.env |= settings
        self.log: list[str] = []  # Of every process that it has launched.
        self.process: asyncio.subprocess.Process | None = None
        self._log_offset = 0

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self.process:
            await self.kill()

    @property
    def is_running(self):
        return self.process is not None and self.process.returncode is None

    async def launch(self):
        self._log_offset = len(self.log)
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "hellig", "serve", self.app),
            cwd=self.directory,
            env=self.env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self._reader = asyncio.create_task(self._read(self.process.stdout))

    async def start(self, platforms=None):
        """Launch, and return once it is connected to these platforms; by default to all."""
        await self.launch()
        for platform in self.platforms if platforms is None else platforms:
            await self.wait_for_log(f"{platform.name.title()}: connected")

    async def wait_for_log(self, text):
        """Return once the current process has logged this."""

        def is_logged():
            found = any(text in line for line in self.log[self._log_offset :])
            assert found or not self._reader.done(), f"The server exited:\n{self.get_log_tail()}"
            return found

        await wait_until(is_logged, f"{text!r} in the log")

    def get_log_tail(self):
        return "".join(self.log[-40:])

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            self.process.send_signal(number)

    async def wait_for_exit(self):
        """Wait for the process to end, and return its exit status."""
        async with asyncio.timeout(60):
            await self._reader
            return await self.process.wait()

    async def kill(self):
        self.send_signal(signal.SIGKILL)
        return await self.wait_for_exit()

    async def terminate(self):
        self.send_signal(signal.SIGTERM)
        return await self.wait_for_exit()

    async def _read(self, stream):
        async for line in stream:
            self.log.append(line.decode(errors="replace"))
