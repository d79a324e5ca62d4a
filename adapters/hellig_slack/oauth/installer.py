"""Installs and uninstalls the app, and builds the parts that serve each installation."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from aiohttp import web

from hellig.chat import Adapter, ConfigError, RetryLater
from hellig.chat.installations import InstallationRegistry
from hellig_slack.api import ApiClient, Json, call_sdk
from hellig_slack.dispatcher import Dispatcher
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.oauth.client import TOKEN_ERROR_CODES, InstallationClient
from hellig_slack.oauth.records import Credentials, RecordStore
from hellig_slack.oauth.rotation import Rotator
from hellig_slack.oauth.router import Router
from hellig_slack.oauth.routes import InstallationDeniedError, OAuthRoutes
from hellig_slack.oauth.settings import INSTALLATION_ID, OAuthSettings
from hellig_slack.parse import Identity
from hellig_slack.settings import Settings
from hellig_slack.workspace import TEAM_STATE, Workspace

log = logging.getLogger("hellig.slack")

DEFAULT_NAME = "slack"


class SlackInstaller:
    """The default workspace is the one that `SLACK_BOT_TOKEN` has served from this store."""

    def __init__(
        self, settings: Settings, oauth: OAuthSettings, wrap: Callable[[Workspace], Adapter]
    ) -> None:
        self._settings, self.oauth, self._wrap = settings, oauth, wrap
        self.api = ApiClient("", settings.api_url)  # Its session serves every installation.
        self._clients: dict[str, InstallationClient] = {}
        self._workspaces: dict[str, Workspace] = {}
        self._dispatchers: dict[str, Dispatcher] = {}
        self._rotator: Rotator | None = None
        self._default_api = InstallationClient("", self.api, settings.api_url, settings.bot_token)
        self.default_workspace = self._add_workspace(DEFAULT_NAME, self._default_api)
        self.router = Router(self._find_dispatcher, self._uninstall)

    async def open(self, registry: InstallationRegistry) -> None:
        self._registry, self._records = registry, RecordStore(registry, self.oauth.encryption_keys)
        await self._records.verify_key()
        self._rotator = self._default_api.rotator = Rotator(self._records, self.api, self.oauth)
        self._default_api.records = self._records
        team = await registry.get_inbox(DEFAULT_NAME).load_state(TEAM_STATE)
        self._default_api.id = (team or b"").decode()

    async def authenticate(self) -> None:
        """Check `SLACK_BOT_TOKEN`, if it is set, against the ids that the store already uses."""
        await self._records.reencrypt_records()  # Not in `open`, which `hellig doctor` calls too.
        if not self._settings.bot_token:
            return
        await self.default_workspace.authenticate()
        team, recorded = self.default_workspace.directory.me.team, self._default_api.id
        if team != recorded and (recorded or await self._registry.load_record(team)):
            raise ConfigError(
                f"SLACK_BOT_TOKEN belongs to {team}, whose ids in this store begin with "
                f"slack@{team}. Unset it, and install that workspace at /slack/install."
            )
        self._default_api.id = team
        self._default_api.invalidate_cache()

    def create_adapter(self, name: str) -> Adapter:
        return self._wrap(self._get_workspace(name))

    def create_routes(self, scopes: Sequence[str]) -> list[web.RouteDef]:
        api_url = self._settings.api_url
        return OAuthRoutes(self.oauth, api_url, scopes, self._registry, self._install).list_routes()

    async def close(self) -> None:
        if self._rotator:
            await self._rotator.close()
        for workspace in list(self._workspaces.values()):
            await workspace.close()
        await self.api.close()

    def _get_name(self, id: str) -> str:
        return DEFAULT_NAME if id == self._default_api.id else f"{DEFAULT_NAME}@{id}"

    def _get_workspace(self, name: str) -> Workspace:
        if workspace := self._workspaces.get(name):
            return workspace
        id = name.partition("@")[2]
        # The default workspace has no second name, under which replies would not find its threads.
        own_id = id if self._get_name(id) == name else f"{name}, whose ids begin with slack:"
        api = InstallationClient(own_id, self.api, self._settings.api_url)
        assert self._rotator
        api.records, api.rotator = self._records, self._rotator
        return self._add_workspace(name, api)

    def _add_workspace(self, name: str, api: InstallationClient) -> Workspace:
        # `setdefault` is atomic, and a transaction's thread may race with the event loop.
        api = self._clients.setdefault(name, api)
        workspace = self._workspaces.setdefault(name, Workspace(self._settings, api, name))

        def set_identity(bot: Credentials) -> None:
            identity = Identity(bot.bot_name, bot.bot_user_id, bot.bot_id, bot.id, name)
            workspace.directory.me = identity

        api.on_load = set_identity
        return workspace

    def _invalidate_cache(self, id: str) -> None:
        if api := self._clients.get(self._get_name(id)):
            api.invalidate_cache()

    async def _find_dispatcher(self, id: str) -> Dispatcher | None:
        if not INSTALLATION_ID.fullmatch(id):
            return None
        workspace = self._get_workspace(name := self._get_name(id))
        if not await self._clients[name].is_installed():
            return None
        if name not in self._dispatchers:
            self._dispatchers[name] = Dispatcher(workspace, self._registry.get_inbox(name))
        return self._dispatchers[name]

    async def _install(self, code: str) -> str:
        """Exchange `code` for a token and store it. Return the workspace's display name."""
        sdk, oauth = self.api.sdk, self.oauth
        request = sdk.oauth_v2_access(
            client_id=oauth.client_id,
            client_secret=oauth.client_secret,
            code=code,
            redirect_uri=oauth.redirect_uri,
        )
        grant = await call_sdk(request)
        organization: Json = grant.get("enterprise") or {}
        owner: Json = organization if grant.get("is_enterprise_install") else grant["team"] or {}
        id, token, lifetime = owner.get("id", ""), grant.get("access_token"), grant["expires_in"]
        if not (token and INSTALLATION_ID.fullmatch(id)):
            raise RetryLater("the response has no bot token or no workspace")
        if not oauth.may_install(id, organization.get("id", "")):
            # For a workspace that is served already, this may be the token that is in use.
            if id != self._default_api.id and not await self._registry.load_record(id):
                with suppress(*PERMANENT_ERRORS, *TRANSIENT_ERRORS):
                    await call_sdk(sdk.auth_revoke(token=token))
            raise InstallationDeniedError(id)
        installed_at = time.time()
        bot = await call_sdk(sdk.auth_test(token=token))
        credentials = Credentials(
            id=id,
            bot_name=bot["user"] or "",
            bot_user_id=bot["user_id"],
            bot_id=bot["bot_id"] or "",
            token=token,
            installed_at=installed_at,
            refresh_token=grant.get("refresh_token"),
            expires_at=int(installed_at + lifetime) if lifetime else None,
        )
        await self._records.save_credentials(credentials)
        self._invalidate_cache(id)
        log.info("slack: installed in %s, whose ids begin with %s:", id, self._get_name(id))
        return str(owner.get("name") or id)

    async def _uninstall(self, id: str, payload: Json) -> None:
        if not (record := await self._records.load_record(id)):
            return
        credentials, event = record.credentials, payload["event"]
        is_uninstall = event["type"] == "app_uninstalled"
        if not (is_uninstall or (event.get("tokens") or {}).get("bot")):
            return
        # The event may be a redelivery from before a reinstall, or concern a rotated token.
        is_newer = payload.get("event_time", 0) > credentials.installed_at
        is_certain = is_newer and (is_uninstall or not credentials.refresh_token)
        if is_certain or await self._is_revoked(credentials):
            await self._records.replace_credentials(credentials, None)
            self._invalidate_cache(id)
            log.info("slack: uninstalled from %s.", id)

    async def _is_revoked(self, credentials: Credentials) -> bool:
        try:
            await call_sdk(self.api.sdk.auth_test(token=credentials.token))
        except RetryLater as error:
            if str(error) not in TOKEN_ERROR_CODES:
                raise
            return str(error) != "token_expired"
        return False
