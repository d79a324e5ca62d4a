"""The console's routes."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from hellig.console import filters
from hellig.console.authentication import Authenticator, read_field
from hellig.console.chart import PERIODS, ChartCache
from hellig.console.rendering import (
    create_environment,
    create_page,
    create_redirect,
    create_static_handler,
)
from hellig.console.run_view import build_run_view
from hellig.engine import limits
from hellig.engine.service.engine import Engine
from hellig.engine.service.operations import RunDetails
from hellig.flows.python_flow import PythonFlow
from hellig.store import StoreError

PAGE_SIZE = 50
OPERATOR = "console"
"""The person that the audit trail records for an action."""

_PREFIX = "/console"
_MAX_ID = 2**63 - 1


def add_console(
    app: web.Application,
    get_engine: Callable[[], Engine],
    authenticator: Authenticator,
    *,
    has_playground: bool = False,
) -> None:
    """Serve the console at `/console/`. `get_engine` may raise an HTTP error to show."""
    console = Console(get_engine, authenticator, has_playground)
    subapp = web.Application(middlewares=[console.guard_request])
    subapp.add_routes(
        [
            web.get("", _redirect_to_directory, name="directory"),
            web.get("/static/{name}", create_static_handler("hellig.console"), name="static"),
            web.get("/login", console.show_login, name="login"),
            web.post("/login", console.log_in, name="login"),
            web.post("/logout", console.log_out),
            web.get("/", console.list_runs),
            web.get("/runs", console.list_runs),
            web.get("/runs/{id}", console.show_run),
            web.post("/runs/{id}/cancel", console.cancel_run),
            web.post("/runs/{id}/retry", console.retry_run),
            web.get("/flows", console.list_flows),
            web.get("/audit", console.list_audit),
            web.get("/health", console.show_health),
        ]
    )
    app.add_subapp(_PREFIX, subapp)


async def _redirect_to_directory(request: web.Request) -> web.Response:
    return create_redirect("console/")


class Console:
    def __init__(
        self, get_engine: Callable[[], Engine], authenticator: Authenticator, has_playground: bool
    ) -> None:
        self._get_engine, self._authenticator = get_engine, authenticator
        self._environment, self._charts = create_environment(), ChartCache()
        self._environment.globals["has_playground"] = has_playground

    async def _render(
        self, request: web.Request, name: str, status: int = 200, **context: Any
    ) -> web.Response:
        context["root"] = "../" * (request.rel_url.raw_path.count("/") - 2) or "./"
        context["csrf"] = self._authenticator.get_csrf_token(request)
        # Compiling and rendering in a thread keeps the bot's event loop responsive.
        html = await asyncio.to_thread(lambda: self._environment.get_template(name).render(context))
        return create_page(html, status)

    @web.middleware
    async def guard_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        authenticator = self._authenticator
        try:
            if request.match_info.route.name not in ("directory", "static", "login"):
                if not (
                    authenticator.get_csrf_token(request) or authenticator.has_bearer_token(request)
                ):
                    return await self.show_login(request, 401)
                if request.method not in ("GET", "HEAD"):
                    await authenticator.require_csrf_token(request)
            return await handler(request)
        except StoreError as error:
            status, reason = 503, "The store is unavailable"
            detail = f"{error}. Check the database and its disk. This page retries automatically."
        except web.HTTPError as error:
            status, reason, detail = error.status, error.reason, error.text or ""
            if detail.startswith(str(status)):
                detail = "The console has no such page or action. Check the URL."
        is_live = status == 503 and request.method == "GET"
        context = {"title": reason, "detail": detail, "is_live": is_live}
        return await self._render(request, "error.html", status, **context)

    async def show_login(self, request: web.Request, status: int = 200) -> web.Response:
        is_resumable = status == 401 and request.method == "GET"
        target = request.raw_path.removeprefix(f"{_PREFIX}/") if is_resumable else ""
        response = await self._render(request, "login.html", status, target=target)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def log_in(self, request: web.Request) -> web.Response:
        target = await read_field(request, "next")
        if not self._authenticator.is_token(await read_field(request, "token")):
            return await self._render(request, "login.html", 401, target=target, is_refused=True)
        response = create_redirect(f"./{target}")
        self._authenticator.start_session(request, response)
        return response

    async def log_out(self, request: web.Request) -> web.Response:
        self._authenticator.end_session(response := create_redirect("login"))
        return response

    async def list_runs(self, request: web.Request) -> web.Response:
        engine = self._get_engine()
        query = {name: value for name in filters.FIELDS if (value := request.query.get(name))}
        context = {
            "query": query,
            "statuses": filters.STATUSES,
            "flows": [flow.name for flow in engine.app.flows.values()],
            "retention_days": limits.ENDED_RUN_SECONDS // limits.DAY,
            "now": engine.clock.now(),
        }
        try:
            criteria = filters.parse_filter(request.query, engine.app.flows)
        except ValueError as error:
            return await self._render(request, "runs.html", 400, error=str(error), **context)
        page = await engine.operations.search_runs(criteria, PAGE_SIZE)
        context |= {"page": page, "is_short": len(page.runs) < PAGE_SIZE}
        if page.next_cursor:
            cursor = filters.format_cursor(page.next_cursor)
            context["next_url"] = f"?{urlencode(query | {'before': cursor})}"
        if request.query.get("before"):
            context["first_url"] = f"?{urlencode(query)}"
        return await self._render(request, "runs.html", 200, **context)

    async def _read_run(self, request: web.Request) -> RunDetails:
        run_id = request.match_info["id"]
        if run_id.isprintable() and (
            details := await self._get_engine().operations.get_run(run_id)
        ):
            return details
        raise web.HTTPNotFound(
            text=f"There is no run {run_id[:40]!r}. A finished run is deleted after "
            f"{limits.ENDED_RUN_SECONDS // limits.DAY} days, or when its chat is reset or erased."
        )

    async def show_run(self, request: web.Request) -> web.Response:
        engine, end = self._get_engine(), _read_integer(request, "end")
        view = build_run_view(await self._read_run(request), engine.app.flows, end=end)
        context = {"view": view, "run": view.run, "is_paged": end is not None}
        return await self._render(request, "run.html", 200, now=engine.clock.now(), **context)

    async def cancel_run(self, request: web.Request) -> web.Response:
        run = (await self._read_run(request)).run
        if not await self._get_engine().operations.cancel_run(run.id, person=OPERATOR):
            raise web.HTTPConflict(text=f"Run {run.id} has already ended, so nothing was changed.")
        return create_redirect(f"../{run.id}")

    async def retry_run(self, request: web.Request) -> web.Response:
        run = (await self._read_run(request)).run
        try:
            await self._get_engine().operations.retry_run(run.id, person=OPERATOR)
        except (KeyError, ValueError) as error:
            raise web.HTTPConflict(text=error.args[0]) from None
        return create_redirect(f"../{run.id}")

    async def list_flows(self, request: web.Request) -> web.Response:
        engine = self._get_engine()
        now, rows = engine.clock.now(), []
        for flow in engine.app.flows.values():
            due_times, is_served = [now], False
            if flow.schedule and (is_served := bool(engine.platforms.find(flow.schedule.chat))):
                while len(due_times) < 4 and due_times[-1] < float("inf"):
                    due_times.append(flow.schedule.next_after(due_times[-1]))
            kind = "Python" if isinstance(flow, PythonFlow) else "Flow file"
            rows.append((flow, kind, is_served, due_times[1:]))
        return await self._render(request, "flows.html", rows=rows, now=now)

    async def list_audit(self, request: web.Request) -> web.Response:
        try:
            run_id = filters.read_parameter(request.query, "run")
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        before_id, operations = _read_integer(request, "before"), self._get_engine().operations
        entries = await operations.read_audit_page(run_id, before_id or _MAX_ID, PAGE_SIZE + 1)
        context: dict[str, Any] = {"entries": entries[:PAGE_SIZE], "run_id": run_id}
        if len(entries) > PAGE_SIZE:
            context["next_url"] = f"?{urlencode({'run': run_id, 'before': entries[-2]['id']})}"
        if before_id:
            context["first_url"] = f"?{urlencode({'run': run_id})}"
        return await self._render(request, "audit.html", 200, **context)

    async def show_health(self, request: web.Request) -> web.Response:
        engine = self._get_engine()
        if (period := request.query.get("period", "day")) not in PERIODS:
            raise web.HTTPBadRequest(text=f"period must be one of {', '.join(PERIODS)}.")
        return await self._render(
            request,
            "health.html",
            period=period,
            platforms={name: platform.get_state() for name, platform in engine.platforms.items()},
            gauges=await engine.operations.read_gauges(),
            chart=await self._charts.get_chart(engine.operations, period, engine.clock.now()),
        )


def _read_integer(request: web.Request, name: str) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise web.HTTPBadRequest(text=f"{name} must be an integer. Remove it from the URL.")
    return int(text)
