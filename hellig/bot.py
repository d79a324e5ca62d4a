"""A runtime, a compiler and flows, served on every platform that has a token."""

import asyncio
import contextlib
import inspect
import os
import sys
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from typing import Any, Protocol, overload

from hellig.chat import Adapter
from hellig.chat.hosts import Attached
from hellig.compiler import Compiler
from hellig.engine.access import Roles, read_allow_list, validate_roles
from hellig.engine.clock import Clock
from hellig.engine.observer import log
from hellig.engine.service.engine import Engine
from hellig.errors import ConfigError
from hellig.flows import Flows, Schedule, check_flows, load_flows
from hellig.flows.context import wrap_tool
from hellig.flows.python_flow import FlowFunction, PythonFlow
from hellig.forms import is_form_class
from hellig.hosts import Attachment, Attachments, run_on_loop
from hellig.http import serve_http
from hellig.http.hosting import serve_in_background
from hellig.locales import Locales
from hellig.questions import STARTER, Duration
from hellig.runtime import Runtime
from hellig.secrets import install_log_filter, protect_settings
from hellig.session import Session
from hellig.settings import DEFAULT_STORE, load_adapters, load_settings, pacing_is_on
from hellig.store import store_at
lazy from hellig.http.asgi import AsgiApp

__all__ = ["Bot", "Roles"]


class ToolDecorator(Protocol):
    @overload
    def __call__[**P, T](
        self, function: Callable[P, Awaitable[T]], /
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __call__[**P, T](
        self, function: Callable[P, T], /
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...


class Bot:
    """Run it with `hellig serve app.py`, or `await` it inside your own asyncio program.

    `flows` is a flow file or a folder of them. `roles` maps a name to person ids and groups, or
    to a function that returns them. `classes` names classes that variables may hold, beyond
    those that tools and agents return. `locale` is the language of the bot's own notices, or
    "auto"; `catalogs` is a directory of `.po` files that add languages or reword notices.
    """

    def __init__(
        self,
        runtime: Runtime | None = None,
        compiler: Compiler | None = None,
        flows: str | os.PathLike[str] | None = None,
        roles: Roles | None = None,
        *,
        classes: Iterable[type] = (),
        locale: str = "en",
        catalogs: str | os.PathLike[str] | None = None,
    ) -> None:
        self.runtime = Runtime() if runtime is None else runtime
        _check_arguments(self.runtime, compiler, roles or {})
        self.compiler = compiler
        app_file = sys._getframe(1).f_globals.get("__file__", "")
        self.flows = Flows() if flows is None else load_flows(_locate(flows, app_file))
        self.roles: Roles = {} if roles is None else roles
        self.classes = tuple(classes)
        self.locales = Locales(locale, catalogs and _locate(catalogs, app_file))
        forms = {cls.__name__: cls for cls in self.classes if is_form_class(cls)}
        self.runtime.classes = {**self.runtime.classes, **forms}
        if attach := getattr(compiler, "attach", None):
            attach(self.runtime)
        self._defaults = self.runtime.give_to_bot()
        self._engine: asyncio.Future[Engine] | None = None
        self._asgi_app: AsgiApp | None = None
        self.attachments = Attachments(self.opened)

    @overload
    def flow[F: FlowFunction](self, function: F, /) -> F: ...
    @overload
    def flow[F: FlowFunction](
        self,
        /,
        *,
        name: str = ...,
        description: str = ...,
        allow: str = ...,
        cron: str = ...,
        tz: str = ...,
        chat: str = ...,
    ) -> Callable[[F], F]: ...
    def flow(
        self,
        function: FlowFunction | None = None,
        /,
        *,
        name: str = "",
        description: str = "",
        allow: str = "",
        cron: str = "",
        tz: str = "UTC",
        chat: str = "",
    ) -> Any:
        """Register an `async def` as a durable flow. Its parameters after `ctx` are its inputs.

        `allow` is the role that may start it from a chat, or "nobody".
        """

        def register(function: FlowFunction) -> FlowFunction:
            if not callable(function):
                raise ConfigError(
                    f"@bot.flow takes keywords only: write @bot.flow(name={function!r})."
                )
            flow_name = name or getattr(function, "__name__", "")
            summary = description or (inspect.getdoc(function) or "").partition("\n")[0]
            schedule = Schedule(cron, tz, chat) if cron or chat else None
            self.flows.add(
                PythonFlow(flow_name, summary, schedule=schedule, allow=allow, function=function)
            )
            return function

        return register if function is None else register(function)

    @overload
    def tool[**P, T](
        self, function: Callable[P, Awaitable[T]], /
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def tool[**P, T](self, function: Callable[P, T], /) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def tool(
        self,
        /,
        *,
        name: str = ...,
        approve: str | None = ...,
        retry_safe: bool = ...,
        retries: int = ...,
        timeout: Duration | None = ...,
    ) -> ToolDecorator: ...
    def tool(
        self, function: Callable[..., Any] | None = None, /, *, name: str = "", **options: Any
    ) -> Any:
        """Register a tool, with the options of `Runtime.register_tool`, and return it as async.

        Awaiting the result in a flow is one recorded step.
        """

        def register(function: Callable[..., Any]) -> Any:
            tool_name = name or getattr(function, "__name__", "")
            return wrap_tool(
                self.runtime.register_tool(tool_name, function, **options).tool(tool_name)
            )

        return register if function is None else register(function)

    def problems(self) -> list[str]:
        """Return every mistake that would stop the bot from starting."""
        found = [str(problem) for problem in check_flows(self.flows, self.runtime, self.roles)]
        tools = self.runtime.tools
        for name in tools:
            role = self.runtime.tool(name).approve
            if role and role != STARTER and role not in self.roles:
                found.append(
                    f"The tool {name} needs approval by {role!r}, which is not a role. "
                    f'Add it with Bot(roles={{"{role}": [...]}}), or use approve="starter".'
                )
        for agent in self.runtime.agents.values():
            wanted = (
                getattr(agent.runtime, "tools", ()) if hasattr(agent.runtime, "stepwise") else ()
            )
            found += [
                f"The agent {agent.name} has the tool {name!r}, which is not registered."
                for name in wanted
                if isinstance(name, str) and name not in tools
            ]
        return found

    def __await__(self) -> Generator[Any]:
        return self.serve().__await__()

    async def serve(self, stop: asyncio.Event | None = None) -> None:
        """Serve until `stop` is set or this is cancelled, then finish the current steps."""
        async with self.opened() as engine:
            await engine.serve(stop or asyncio.Event())

    def run_in_background(
        self, settings: Mapping[str, str] | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Serve during an `async with` block. `settings` replaces the environment and `.env`."""
        if self.attachments:
            return self.attachments.serve_block(settings, self._asgi_app)
        return serve_in_background(self.opened(settings=settings, asgi_app=self._asgi_app))

    def attach_app(self, app: object) -> Attachment:
        """Serve inside an existing bot, on its token and connection. Call it before that starts.

        `app` is a Bolt `App` or `AsyncApp`, a discord.py `commands.Bot` or a python-telegram-bot
        `Application`. The result's `stop()` is for a server that gives no sign of stopping.
        """
        return self.attachments.attach(app)

    def create_asgi_app(self) -> AsgiApp:
        """Return the HTTP routes as an ASGI app, which `run_in_background` serves, not a port."""
        self._asgi_app = self._asgi_app or AsgiApp(self.run_in_background)
        return self._asgi_app

    @contextlib.asynccontextmanager
    async def opened(
        self,
        *,
        settings: Mapping[str, str] | None = None,
        adapters: Sequence[Adapter] | None = None,
        roles: Roles | None = None,
        clock: Clock | None = None,
        asgi_app: AsgiApp | None = None,
    ) -> AsyncIterator[Engine]:
        """Check the app and open its store; `await engine.serve(stop)` then runs it.

        The arguments replace the environment, the installed adapters, the roles, the clock and
        the HTTP port.
        """
        if self._engine:
            raise ConfigError("This Bot is already being served. Await it once only.")
        self.attachments.cancel_autostart()
        self._engine = opening = asyncio.get_running_loop().create_future()
        try:
            if problems := self.problems():
                raise ConfigError("\n".join(problems))
            settings = load_settings() if settings is None else settings
            protect_settings(settings)
            install_log_filter()
            # `hellig chat` and tests bring their own adapter, and must not take a live bot's port.
            is_live = adapters is None or any(isinstance(a, Attached) for a in adapters)
            http_settings = settings if is_live else {}
            adapters = load_adapters(settings) if adapters is None else adapters
            async with (
                self.create_engine(settings, adapters, roles, clock, serving=True) as engine,
                serve_http(engine, http_settings, asgi_app),
            ):
                _warn_of_gaps(engine)
                opening.set_result(engine)
                yield engine
        finally:
            opening.cancel()
            self._engine = None

    def create_engine(
        self,
        settings: Mapping[str, str],
        adapters: Sequence[Adapter] = (),
        roles: Roles | None = None,
        clock: Clock | None = None,
        serving: bool = False,
    ) -> Engine:
        return Engine(
            store_at(settings.get("HELLIG_STORE") or DEFAULT_STORE),
            runtime=self.runtime,
            compiler=self.compiler,
            flows=self.flows,
            roles=self.roles if roles is None else roles,
            classes=self.classes,
            locales=self.locales,
            defaults=self._defaults,
            adapters=adapters,
            allowed=read_allow_list(settings.get("HELLIG_ALLOW", "")),
            pacing=pacing_is_on(settings),
            serving=serving,
            clock=clock,
        )

    async def _call_engine[T](
        self, function: Callable[[Engine], Coroutine[Any, Any, T]], chat: str | None = None
    ) -> T:
        """Use the serving engine, or else open the store beside whichever process serves it."""
        await asyncio.sleep(0)  # A task that was just created to serve this bot gets to start.
        loop = await self.attachments.wait_for_loop()
        if opening := self._engine:
            if loop:  # A host's handler may be on another thread's loop.
                return await run_on_loop(loop, function(opening.result()))
            return await function(await asyncio.shield(opening))
        settings = load_settings()
        async with self.create_engine(settings, load_adapters(settings) if chat else []) as engine:
            if inbox := engine.inboxes.get((chat or "").partition(":")[0].partition("@")[0]):
                await inbox.open()
            return await function(engine)

    async def session(self, chat: str) -> Session:
        """Return a copy of a chat's Session: its scope and its recent turns."""
        return await self._call_engine(lambda engine: engine.operations.get_session(chat))

    async def start(
        self, flow: str, /, *, chat: str, key: str | None = None, **values: Any
    ) -> bool:
        """Start a flow in a chat, or in a person's DM; it is stored when this returns.

        `values` become variables, and answer the flow's own questions ahead. Return False if the
        flow has been started there with this `key` before.
        """
        key = None if key is None else str(key)
        return await self._call_engine(
            lambda engine: engine.triggers.start_flow(flow, chat, key, values), chat
        )

    async def send_signal(self, name: str, key: str | int = "", value: Any = None) -> None:
        """Store a signal, which every run that has started by now can wait for."""
        await self._call_engine(lambda engine: engine.triggers.send_signal(name, key, value))

    async def retry_run(self, run_id: str) -> None:
        """Continue a failed run from its failed step, or raise `ValueError` with the reason."""
        await self._call_engine(lambda engine: engine.operations.retry_run(run_id))


def _locate(flows: str | os.PathLike[str], app_file: str) -> str | os.PathLike[str]:
    """Look for a relative path in the working folder, and then beside the app."""
    beside = os.path.join(os.path.dirname(app_file), flows)
    return beside if os.path.exists(beside) and not os.path.exists(flows) else flows


def _check_arguments(runtime: Runtime, compiler: Compiler | None, roles: Roles) -> None:
    if not isinstance(runtime, Runtime):
        raise ConfigError("Bot(runtime=...) takes a Runtime, such as Runtime().register_tool(...).")
    if type(runtime).run is not Runtime.run:
        raise ConfigError(
            f"{type(runtime).__name__} overrides run(), which a Bot never calls: it runs one "
            "instruction at a time. Override the _op_ methods, or execute(instruction), instead."
        )
    if compiler is not None and not callable(getattr(compiler, "compile", None)):
        raise ConfigError("Bot(compiler=...) takes an object with compile(source, context=None).")
    validate_roles(roles)


def _warn_of_gaps(engine: Engine) -> None:
    for name, platform in engine.platforms.items():
        if engine.app.access.admits_nobody(name, platform.limits.has_members):
            log.warning(
                "%s admits nobody yet. Write to the bot to learn your id, and add it to "
                "HELLIG_ALLOW.",
                name.title(),
            )
    for flow in engine.app.flows.values():
        if flow.schedule and not engine.platforms.find(flow.schedule.chat):
            log.info("The schedule of %s is off: %s has no token.", flow.name, flow.schedule.chat)
