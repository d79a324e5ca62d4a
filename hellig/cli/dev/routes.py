"""The playground's HTTP routes, with the console below them."""

from typing import Any
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from hellig.chat import File, markdown
from hellig.cli.dev.access import AccessGuard
from hellig.cli.dev.actions import ACTIONS, Form
from hellig.cli.dev.playground import Playground
from hellig.cli.dev.views import RunPanel, build_person_views
from hellig.console import Authenticator, add_console
from hellig.console.rendering import (
    SECURITY_HEADERS,
    create_environment,
    create_page,
    create_redirect,
    create_static_handler,
)
from hellig.engine.limits import FILE_BYTES, MB
from hellig.engine.service.engine import Engine
from hellig.secrets import conceal, redact

_PACKAGE = "hellig.cli.dev"
# Formats that cannot hold a script. Any other file is served as a download.
_INLINE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def create_application(playground: Playground, guard: AccessGuard) -> web.Application:
    routes = PlaygroundRoutes(playground, guard.authenticator)
    app = web.Application(
        client_max_size=FILE_BYTES + MB, middlewares=[guard.check_request, routes.guard_request]
    )
    app.add_routes(
        [
            web.get("/", routes.show_page),
            web.get("/static/{name}", create_static_handler(_PACKAGE)),
            web.get("/files/{id}", routes.get_file),
            web.get("/test", routes.get_test),
            web.post("/actions/{name}", routes.run_action),
        ]
    )
    add_console(app, routes.get_engine, guard.authenticator, has_playground=True)
    return app


class PlaygroundRoutes:
    def __init__(self, playground: Playground, authenticator: Authenticator) -> None:
        self._playground, self._authenticator = playground, authenticator
        self._run_panel, self._environment = RunPanel(), create_environment(_PACKAGE)
        self._environment.globals |= {
            "root": "/console/",
            "has_playground": True,
            "markdown": markdown,
            "inline_types": _INLINE_TYPES,
        }

    def get_engine(self) -> Engine:
        try:
            return self._playground.get_engine()
        except ValueError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    @web.middleware
    async def guard_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith("/console/static/"):
            return await handler(request)
        if not self._authenticator.get_csrf_token(request):
            return create_page(self._environment.get_template("login.html").render(), 401)
        if request.path.startswith("/actions/"):
            return await handler(request)
        async with self._playground.engine_lock:
            return await handler(request)

    async def show_page(self, request: web.Request) -> web.Response:
        playground = self._playground
        context: dict[str, Any] = {
            "csrf": self._authenticator.get_csrf_token(request),
            "playground": playground,
            "now": playground.clock.now(),
        }
        if playground.is_serving:
            context |= await self._run_panel.build_context(playground, request.query.get("run", ""))
            context["next_due"] = await playground.read_next_due()
            context["flows"] = list(playground.get_engine().app.flows.values())
            context["people"] = list(build_person_views(playground))
        return create_page(self._environment.get_template("playground.html").render(context))

    async def run_action(self, request: web.Request) -> web.Response:
        await self._authenticator.require_csrf_token(request)
        if not (action := ACTIONS.get(request.match_info["name"])):
            raise web.HTTPNotFound
        try:
            form = await _read_form(request)
            async with self._playground.action_lock:
                await action(self._playground, form)
        except ValueError as error:
            return web.Response(status=400, text=redact(str(error)), headers=SECURITY_HEADERS)
        return create_redirect("../")

    async def get_file(self, request: web.Request) -> web.Response:
        lines = self._playground.transcript.lines
        if not (file := next((x.file for x in lines if x.id == request.match_info["id"]), None)):
            raise web.HTTPNotFound
        is_inline = file.type in _INLINE_TYPES
        disposition = f"attachment; filename*=UTF-8''{quote(file.name, '', errors='replace')}"
        return web.Response(
            body=file.read(),
            content_type=file.type if is_inline else "application/octet-stream",
            headers={**SECURITY_HEADERS, "Content-Disposition": disposition},
        )

    async def get_test(self, request: web.Request) -> web.Response:
        playground = self._playground
        source = playground.recording.write_test(playground.loader.path, list(playground.platforms))
        return web.Response(text=conceal(source), headers=SECURITY_HEADERS)


async def _read_form(request: web.Request) -> Form:
    form = Form()
    for name, value in (await request.post()).items():
        if isinstance(value, str):
            form[name] = value.replace("\r\n", "\n").strip()
        elif isinstance(value, web.FileField):
            with value.file:
                form.file = File(value.filename, value.file.read())
    return form
