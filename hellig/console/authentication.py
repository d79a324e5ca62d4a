"""Signed session cookies and CSRF tokens. They need no storage, so every replica accepts them."""

import hmac
import secrets
import time

from aiohttp import web

from hellig.engine.observer import log

SESSION_SECONDS = 12 * 3600
_MIN_STRONG_TOKEN_LENGTH = 16


class Authenticator:
    def __init__(self, token: str, session_seconds: int = SESSION_SECONDS) -> None:
        if len(token) < _MIN_STRONG_TOKEN_LENGTH:
            log.warning(
                "HELLIG_CONSOLE_TOKEN is easy to guess. Make one with: openssl rand -hex 32"
            )
        self._token, self._session_seconds = token, session_seconds
        # Cookies ignore ports, so two servers on one host need different names.
        self.cookie_name = f"hellig_{self._sign('cookie name')[:8]}"

    def _sign(self, text: str) -> str:
        return hmac.digest(_encode(self._token), _encode(text), "sha256").hex()

    def is_token(self, text: str) -> bool:
        return is_equal(text.strip(), self._token)

    def has_bearer_token(self, request: web.Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(token)

    def start_session(self, request: web.Request, response: web.StreamResponse) -> None:
        """Set a cookie without `Path`, which browsers scope to the request's directory."""
        session = f"{int(time.time()) + self._session_seconds}.{secrets.token_hex(16)}"
        is_secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            self.cookie_name,
            f"{session}.{self._sign(f'session {session}')}",
            max_age=self._session_seconds,
            path="",
            secure=is_secure,
            httponly=True,
            samesite="Lax",
        )

    def end_session(self, response: web.StreamResponse) -> None:
        response.del_cookie(self.cookie_name, path="")

    def get_csrf_token(self, request: web.Request) -> str:
        """Return the CSRF token of the request's session, or "" if it has no valid session."""
        session, _, signature = request.cookies.get(self.cookie_name, "").rpartition(".")
        if not is_equal(signature, self._sign(f"session {session}")):
            return ""
        return self._sign(f"csrf {session}") if int(session.partition(".")[0]) > time.time() else ""

    async def require_csrf_token(self, request: web.Request) -> None:
        expected = self.get_csrf_token(request)
        if not (expected and is_equal(await read_field(request, "csrf"), expected)):
            raise web.HTTPForbidden(
                text="An action needs the log-in cookie and the CSRF token of a page. Reload the "
                "page, and try again."
            )


async def read_field(request: web.Request, name: str) -> str:
    """Return a text field of a posted form, or "" if it is missing."""
    try:
        value = (await request.post()).get(name)
    except ValueError, LookupError:
        raise web.HTTPBadRequest(text="The request's body is not a valid form.") from None
    return value if isinstance(value, str) else ""


def is_equal(text: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(_encode(text), _encode(expected))


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
