"""The state that receiving and sending share, for one installation of the app."""

from contextlib import suppress

import aiohttp
from cachetools import TTLCache

from hellig.chat import define_message, translate
from hellig_slack.api import ApiClient, call_sdk
from hellig_slack.directory import Directory
from hellig_slack.parse import Identity
from hellig_slack.resolver import MessageResolver
from hellig_slack.settings import Settings, translate_auth_errors
from hellig_slack.status import StatusIndicator

TEAM_STATE = "team"  # The id of the workspace whose ids begin with `slack:`.
INVITE_NOTICE = define_message(
    "I can't post here. Invite me with `/invite @{name}`, or use the command in our DM."
)
RESPONSE_URL_TTL_SECONDS = 1800  # Slack's limit.


class Workspace:
    def __init__(
        self, settings: Settings, api: ApiClient | None = None, prefix: str = "slack"
    ) -> None:
        self.settings = settings
        self.api = api or ApiClient(settings.bot_token, settings.api_url)
        self.directory = Directory(self.api)
        self.directory.me = Identity(prefix=prefix)
        self.resolver = MessageResolver(self.api, self.directory)
        self.status = StatusIndicator(self.api)
        # A response URL is a credential, so it is never stored.
        self._response_urls: TTLCache[str, str] = TTLCache(1000, RESPONSE_URL_TTL_SECONDS)

    def describe_identity(self) -> str:
        me = self.directory.me
        if not me.user:
            return "the app, in each workspace that has installed it"
        return f"@{me.name} (slack:{me.user}) in slack:{me.team}"

    async def authenticate(self) -> set[str] | None:
        """Fetch the bot's identity. Return the token's scopes, if Slack lists them."""
        with translate_auth_errors("SLACK_BOT_TOKEN"):
            response = await call_sdk(self.api.sdk.auth_test())
        keys = "user", "user_id", "bot_id", "team_id"
        self.directory.me = Identity(*(response.get(key) or "" for key in keys))
        scopes = response.headers.get("x-oauth-scopes")
        return None if scopes is None else {scope.strip() for scope in scopes.split(",")}

    async def fetch_socket_url(self) -> str:
        """Request a Socket Mode URL. It receives no events until a client connects to it."""
        with translate_auth_errors("SLACK_APP_TOKEN"):
            request = self.api.sdk.apps_connections_open(app_token=self.settings.app_token)
            return str((await call_sdk(request))["url"])

    def record_command(self, chat: str, response_url: str) -> None:
        self._response_urls[chat] = response_url

    async def request_invitation(self, chat: str) -> None:
        """Explain the missing reply to a slash command from a chat that the bot is not in."""
        notice = translate(INVITE_NOTICE, name=self.directory.me.name)
        await self.send_command_response(self._response_urls.pop(chat, ""), notice)

    async def send_command_response(self, response_url: str, text: str) -> None:
        if self.api.is_trusted_url(response_url, "hooks.slack.com"):
            body = {"response_type": "ephemeral", "text": text}
            with suppress(aiohttp.ClientError, TimeoutError):
                request = self.api.session.post(response_url, json=body, proxy=self.api.sdk.proxy)
                (await request).release()

    async def close(self) -> None:
        self.resolver.close()
        self.directory.close()
        await self.status.close()
        await self.api.close()
