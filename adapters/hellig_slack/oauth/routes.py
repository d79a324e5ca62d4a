"""`GET /slack/install` and `GET /slack/oauth_redirect`."""

import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from html import escape
from typing import Any, override

from aiohttp import web
from cryptography.fernet import InvalidToken
from slack_sdk.oauth import AuthorizeUrlGenerator, OAuthStateUtils
from slack_sdk.oauth.state_store.async_state_store import AsyncOAuthStateStore
from yarl import URL

from hellig.chat.installations import InstallationRegistry
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.oauth.encryption import create_cipher
from hellig_slack.oauth.settings import (
    INSTALL_PATH,
    INSTALLATION_ID,
    REDIRECT_PATH,
    OAuthSettings,
)

log = logging.getLogger("hellig.slack")

STATE_TTL_SECONDS = 600
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class InstallationDeniedError(Exception):
    """`SLACK_INSTALL_ALLOW` does not list the workspace. The message is its id."""


class StateStore(AsyncOAuthStateStore):
    """A state is an encrypted nonce, so an anonymous request for one writes nothing."""

    def __init__(self, registry: InstallationRegistry, keys: Sequence[str]) -> None:
        self._registry, self._cipher = registry, create_cipher(keys, "hellig slack state")

    @override
    async def async_issue(self, *args: Any, **kwargs: Any) -> str:
        # 32 bytes encrypt to base64 without padding, which a cookie would have to quote.
        return self._cipher.encrypt(secrets.token_bytes(32)).decode()

    @override
    async def async_consume(self, state: str) -> bool:
        try:
            nonce = self._cipher.decrypt(state, STATE_TTL_SECONDS)
        except InvalidToken, ValueError:
            return False
        # Never released. It is named by the nonce, since base64 has several forms of one value.
        return await self._registry.acquire_lock(f"state {nonce.hex()}", 2 * STATE_TTL_SECONDS)


class OAuthRoutes:
    def __init__(
        self,
        settings: OAuthSettings,
        api_url: str,
        scopes: Sequence[str],
        registry: InstallationRegistry,
        install: Callable[[str], Awaitable[str]],
    ) -> None:
        self._settings, self._install = settings, install
        self._states = StateStore(registry, settings.encryption_keys)
        self._cookies = OAuthStateUtils(expiration_seconds=STATE_TTL_SECONDS)
        self._urls = AuthorizeUrlGenerator(
            client_id=settings.client_id,
            redirect_uri=settings.redirect_uri,
            scopes=scopes,
            authorization_url=str(URL(api_url).with_path("/oauth/v2/authorize")),
        )

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.get(INSTALL_PATH, self._handle_install),
            web.get(REDIRECT_PATH, self._handle_redirect, allow_head=False),
        ]

    async def _handle_install(self, request: web.Request) -> web.Response:
        state, team = await self._states.async_issue(), request.query.get("team", "")
        headers = {
            "Location": self._urls.generate(
                state, team if INSTALLATION_ID.fullmatch(team) else None
            ),
            "Set-Cookie": f"{self._cookies.build_set_cookie_for_new_state(state)}; SameSite=Lax",
        }
        return web.Response(status=302, headers=_HEADERS | headers)

    async def _handle_redirect(self, request: web.Request) -> web.Response:
        state, code = request.query.get("state", ""), request.query.get("code")
        if "error" in request.query:
            return _render_page(400, "The installation was cancelled, or Slack refused it.")
        if not self._cookies.is_valid_browser(
            state, {"cookie": request.headers.getall("Cookie", [])}
        ):
            return _render_page(400, "This installation was not started in this browser.")
        if not code or not await self._states.async_consume(state):
            return _render_page(400, "This link is not valid, has expired or was already used.")
        try:
            name = await self._install(code)
        except InstallationDeniedError as error:
            log.warning("slack: refused to install in %s: SLACK_INSTALL_ALLOW lacks it.", error)
            return _render_page(403, f"The app's operator has not allowed the workspace {error}.")
        except (*PERMANENT_ERRORS, *TRANSIENT_ERRORS) as error:
            log.warning("slack: an installation failed: %s", error)
            is_bad_code = str(error) in ("invalid_code", "code_already_used", "code_expired")
            return _render_page(400 if is_bad_code else 502, f"Slack did not install it: {error}.")
        response = _render_page(200, f"The app is installed in {name}. You can go back to Slack.")
        response.headers["Set-Cookie"] = self._cookies.build_set_cookie_for_deletion()
        return response


def _render_page(status: int, text: str) -> web.Response:
    # The link is relative, so that it holds below any mount point.
    link = "" if status == 200 else '<p><a href="install">Start again</a></p>'
    head = '<!doctype html><html lang="en"><title>Slack installation</title>'
    body = f"{head}<p>{escape(text)}</p>{link}</html>"
    return web.Response(status=status, text=body, content_type="text/html", headers=_HEADERS)
