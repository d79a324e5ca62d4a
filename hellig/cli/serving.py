"""`hellig serve`: the process around `Bot.serve`."""

import asyncio
import gc

from hellig.bot import Bot
from hellig.cli import process
from hellig.cli.app import load_bot
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs
from hellig.cli.stores import store_location
from hellig.engine.observer import log
from hellig.errors import ConfigError
from hellig.store import StoreError

# Most objects of a conversation in flight die unscanned. Survivors move on a little at a time,
# since scanning many rounds of them at once would hold up the event loop.
_GC_THRESHOLDS = 10_000, 0, 100


def tune_garbage_collector() -> None:
    gc.set_threshold(*_GC_THRESHOLDS)


def serve(app: str) -> None:
    gc.disable()  # Imports make many objects and little garbage.
    tune_garbage_collector()
    process.exit_on_signal()
    settings = export_settings()
    set_up_logs(settings)
    try:
        process.run(_serve(load_bot(app)), store_location(settings), fast=True)
    except StoreError as error:
        raise ConfigError(f"The store failed: {error}. Check HELLIG_STORE and its disk.") from None


async def _serve(bot: Bot) -> None:
    stop = asyncio.Event()

    def finish() -> None:
        log.info("Finishing the current steps. Signal again to exit at once.")
        stop.set()

    process.stop_on_signal(finish)
    # This runs at the first wait, once the SDKs are imported. Full collections then skip them.
    asyncio.get_running_loop().call_soon(gc.freeze)
    asyncio.get_running_loop().call_soon(gc.enable)
    await bot.serve(stop)
    log.info("Stopped.")
