"""Runs a Bot's engine for as long as the hosts that it is attached to."""

import asyncio
import contextvars
import importlib
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any

from hellig.chat.hosts import Host
from hellig.engine.observer import log
from hellig.engine.service.engine import Engine
from hellig.engine.service.hosted_inbox import TOKEN, HostedInbox
from hellig.errors import ConfigError
from hellig.secrets import install_log_filter, protect
from hellig.settings import adapter_classes

type OpenEngine = Callable[..., AbstractAsyncContextManager[Engine]]
"""`Bot.opened`, with some of its keyword arguments bound."""


def _create_future() -> Future[None]:
    """Return a future that one cancelled waiter cannot cancel for the others."""
    future = Future[None]()
    future.set_running_or_notify_cancel()
    return future


def _has_running_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


class EngineRun:
    """One start-to-stop period of the engine, on a host's loop or on a thread of its own."""

    def __init__(self, open_engine: OpenEngine, hosts: Sequence[Host], in_thread: bool) -> None:
        self._open_engine, self._hosts = open_engine, hosts
        self.started, self.stopped = _create_future(), _create_future()
        self.inboxes: dict[str, HostedInbox] = {}
        self._stop = asyncio.Event()
        if not in_thread:
            self.loop = asyncio.get_running_loop()
            # A fresh context, so that no variable of the host's request reaches a tool.
            self._task = self.loop.create_task(self._serve(), context=contextvars.Context())
            self._task.add_done_callback(lambda _: self.stopped.set_result(None))
            return
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_thread, name="hellig", daemon=True).start()
        # `atexit` runs too late: by then, the executors that commit and run tools refuse work.
        threading._register_atexit(lambda: self.stop().result())  # type: ignore[attr-defined]

    def stop(self) -> Future[None]:
        with suppress(RuntimeError):  # The loop is closed.
            self.loop.call_soon_threadsafe(self._stop.set)
        return self.stopped

    def _run_thread(self) -> None:
        try:
            asyncio.run(self._serve(), loop_factory=lambda: self.loop)
        finally:
            self.stopped.set_result(None)

    async def _serve(self) -> None:
        try:
            adapters = [host.create_adapter() for host in self._hosts]
            async with self._open_engine(adapters=adapters) as engine:
                inboxes = {n: i for n, i in engine.inboxes.items() if isinstance(i, HostedInbox)}
                for inbox in inboxes.values():
                    await inbox.load_index()
                self.inboxes = inboxes
                self.started.set_result(None)
                await engine.serve(self._stop)
        except Exception as error:
            trace = not isinstance(error, ConfigError)
            log.error("Stopped, so the host receives every event: %s", error, exc_info=trace)
            if not self.started.done():
                self.started.set_exception(error)
        finally:
            if not self.started.done():
                self.started.set_exception(ConfigError("The host stopped while Hellig started."))


class Attachments:
    """A Bot's hosts. The engine starts with the first of them, and stops with the last."""

    def __init__(self, open_engine: OpenEngine) -> None:
        self._open_engine = open_engine
        self._hosts: dict[Attachment, Host] = {}
        self._active: set[Attachment] = set()
        self._lock = threading.Lock()
        self._run: EngineRun | None = None

    def __len__(self) -> int:
        return len(self._hosts)

    @property
    def run(self) -> EngineRun | None:
        """The current run, including one that is starting or stopping."""
        run = self._run
        return run if run and not run.stopped.done() else None

    def attach(self, app: object) -> Attachment:
        if self.run:
            raise ConfigError("Call bot.attach_app(app) before any attached host starts.")
        attachment = Attachment(self, {host.name for host in self._hosts.values()})
        self._hosts[attachment] = attachment.hook_app(app)
        return attachment

    def cancel_autostart(self) -> None:
        for attachment in self._hosts:
            attachment.cancel_timer()

    def start(self, attachment: Attachment, **options: Any) -> EngineRun:
        """`options` go to `Bot.opened`, unless the engine is already running."""
        hosts = list(self._hosts.values())
        in_thread = any(host.is_blocking for host in hosts) or not _has_running_loop()
        with self._lock:
            self._active.add(attachment)
            self._run = self.run or EngineRun(
                partial(self._open_engine, **options), hosts, in_thread
            )
            return self._run

    async def wait_for_loop(self) -> asyncio.AbstractEventLoop | None:
        """Return the engine's loop once its store is open, or None if no host is running it."""
        for attachment in self._hosts:
            if attachment.cancel_timer():
                attachment.start()
        if run := self.run:
            with suppress(Exception):  # It is logged.
                await asyncio.wrap_future(run.started)
                return run.loop
        return None

    @asynccontextmanager
    async def serve_block(
        self, settings: Mapping[str, str] | None, asgi_app: object
    ) -> AsyncIterator[None]:
        """Serve during the block, for a web server's lifespan."""
        if asgi_app and any(host.is_blocking for host in self._hosts.values()):
            raise ConfigError(
                "create_asgi_app() needs the server's event loop, which a synchronous Bolt App "
                "would block. Attach an AsyncApp, or set HELLIG_HTTP to serve the routes on a port."
            )
        await self._stop_all()  # An automatic start has neither this loop nor these arguments.
        try:
            for attachment in self._hosts:
                await asyncio.wrap_future(attachment.start(settings=settings, asgi_app=asgi_app))
            yield
        finally:
            await self._stop_all()

    async def _stop_all(self) -> None:
        for attachment in self._hosts:
            await asyncio.wrap_future(attachment.stop())

    def stop(self, attachment: Attachment) -> Future[None]:
        with self._lock:
            self._active.discard(attachment)
            if (run := self.run) and not self._active:
                return run.stop()
        (done := _create_future()).set_result(None)
        return done


class Attachment:
    """What `Bot.attach_app` returns: the `HostService` of one host."""

    def __init__(self, attachments: Attachments, attached_names: set[str]) -> None:
        self._attachments, self._attached_names = attachments, attached_names
        self._name = ""
        self._run: EngineRun | None = None
        self._timer: threading.Timer | None = None

    def hook_app(self, app: object) -> Host:
        modules = " ".join(cls.__module__ for cls in type(app).__mro__)
        # The likeliest adapter goes first, since importing each of the others loads its SDK.
        for name, point in sorted(adapter_classes().items(), key=lambda i: i[0] not in modules):
            if name in self._attached_names:
                if name in modules:
                    raise ConfigError(f"This Bot is already attached to a {name} host.")
                continue
            try:
                package = importlib.import_module(point.module)
            except ImportError:  # Its extra is not installed.
                continue
            attach_host = getattr(package, "attach_host", None)
            if attach_host and (host := attach_host(app, self)):
                install_log_filter()
                self._name = host.name
                return host  # type: ignore[no-any-return]
        raise ConfigError(
            f"bot.attach_app(app) got a {type(app).__module__}.{type(app).__qualname__}. Pass a "
            "Bolt App or AsyncApp, a discord.py commands.Bot or a python-telegram-bot Application."
        )

    @property
    def is_running(self) -> bool:
        return self._run is not None and not self._run.stopped.done()

    def protect_secret(self, secret: str) -> None:
        protect(secret)

    def start(self, **options: Any) -> Future[None]:
        self.cancel_timer()
        self._run = self._attachments.start(self, **options)
        return self._run.started

    def start_after(self, delay: float) -> None:
        self._timer = threading.Timer(delay, self.start)
        self._timer.daemon = True
        self._timer.start()

    def cancel_timer(self) -> bool:
        """Cancel `start_after`, and return whether it was pending."""
        timer, self._timer = self._timer, None
        if timer:
            timer.cancel()
        return timer is not None

    def stop(self) -> Future[None]:
        self.cancel_timer()
        return self._attachments.stop(self)

    def may_claim(self, chat: str, thread: str, text: str, sent_at: float = 0) -> bool:
        inbox = self._run.inboxes.get(self._name) if self._run else None
        return (not inbox or inbox.may_claim(chat, thread, text, sent_at)) and self.is_running

    def may_own_token(self, token: str) -> bool:
        return bool(TOKEN.fullmatch(token)) and self.is_running

    def submit[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        assert self._run
        return asyncio.run_coroutine_threadsafe(coroutine, self._run.loop)

    async def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        assert self._run
        return await run_on_loop(self._run.loop, coroutine)

    async def get_inbox(self) -> HostedInbox:
        assert self._run
        if not self._run.inboxes:
            await asyncio.wrap_future(self._run.started)
        return self._run.inboxes[self._name]


async def run_on_loop[T](loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    if loop is asyncio.get_running_loop():
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))
