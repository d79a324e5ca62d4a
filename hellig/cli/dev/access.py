"""Keeps web pages and the machine's other users out of the playground, which runs real tools."""

import secrets
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from hellig.console import Authenticator
from hellig.console.authentication import is_equal
from hellig.console.rendering import create_redirect
from hellig.engine.limits import DAY
from hellig.http import LOOPBACK


class AccessGuard:
    def __init__(self, port: int, print_url: Callable[[str], None]) -> None:
        self.authenticator = Authenticator(secrets.token_hex(32), 30 * DAY)
        self._port, self._print_url = port, print_url
        suffix = "" if port == 80 else f":{port}"
        self._hosts = f"{LOOPBACK}{suffix}", f"localhost{suffix}"
        self._one_time_token = ""

    def announce_url(self) -> None:
        """Print a URL with a new token, unless an unused one has been printed."""
        if not self._one_time_token:
            self._one_time_token = secrets.token_urlsafe(24)
            self._print_url(f"http://{LOOPBACK}:{self._port}/?token={self._one_time_token}")

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if host not in self._hosts:
            raise web.HTTPForbidden(text=f"The Host header must be {' or '.join(self._hosts)}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The playground refuses requests from other origins.")
        has_session = bool(self.authenticator.get_csrf_token(request))
        if request.path == "/" and (token := request.query.get("token")):
            response = create_redirect("./")
            if self._one_time_token and is_equal(token, self._one_time_token):
                self._one_time_token, has_session = "", True
                self.authenticator.start_session(request, response)
            if has_session:
                return response
        if not has_session:
            self.announce_url()
        return await handler(request)
