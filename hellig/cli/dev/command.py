"""The process: one event loop for the HTTP server, the file watcher and the bot."""

import asyncio
import os
import socket
import tempfile
from pathlib import Path

import watchfiles
from aiohttp import web

from hellig.cli import process
from hellig.cli.dev.access import AccessGuard
from hellig.cli.dev.loading import AppLoader
from hellig.cli.dev.playground import Playground
from hellig.cli.dev.routes import create_application
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs
from hellig.cli.output import echo
from hellig.errors import ConfigError
from hellig.http import LOOPBACK
from hellig.http.server import set_up_runner
from hellig.secrets import redact


def run_playground(app: str, port: int) -> None:
    process.exit_on_signal()
    set_up_logs(export_settings(), "warning")
    loader = AppLoader(app)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port, or any free one with --port 0."
        ) from None
    with listener, tempfile.TemporaryDirectory(prefix="hellig-dev-") as store_directory:
        process.run(_serve(loader, Path(store_directory), listener))


async def _serve(loader: AppLoader, store_directory: Path, listener: socket.socket) -> None:
    stop = asyncio.Event()
    process.stop_on_signal(stop.set)
    guard = AccessGuard(listener.getsockname()[1], lambda url: echo(f"Playground: {url}"))
    async with (
        Playground(loader, store_directory) as playground,
        set_up_runner(create_application(playground, guard)) as runner,
        asyncio.TaskGroup() as group,
    ):
        await web.SockSite(runner, listener).start()
        tasks = [
            group.create_task(_reload_on_change(loader, playground, guard)),
            group.create_task(playground.run_clock()),
        ]
        await stop.wait()
        for task in tasks:
            task.cancel()


async def _reload_on_change(loader: AppLoader, playground: Playground, guard: AccessGuard) -> None:
    """Watch again whenever the app's directories change, as when it names another flow file."""
    is_announced = False
    while True:
        directories = loader.get_directories()
        async for changes in watchfiles.awatch(
            *directories,
            watch_filter=watchfiles.PythonFilter(extra_extensions=[".flow"]),
            ignore_permission_denied=True,
            rust_timeout=200,
            yield_on_timeout=True,
        ):
            if not is_announced:  # Only now, so that no save after the URL can be missed.
                guard.announce_url()
            is_changed = any(playground.error or loader.is_source(path) for _, path in changes)
            if is_changed:
                await playground.reload_app()
            if is_changed or (not is_announced and playground.error):
                echo(redact(playground.error) or f"Reloaded {loader.path.name}.")
            is_announced = True
            if is_changed and loader.get_directories() != directories:
                break
