"""Slack, as the engine sees it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

# Only events by HTTP need these, and Bolt is slow to import.
lazy from aiohttp import web

from hellig.chat import (
    Address,
    Attachment,
    Click,
    Finding,
    Form,
    Inbox,
    Limits,
    Message,
    Needs,
    Post,
    Rate,
    Sent,
    Unreachable,
)
from hellig_slack import groups, history, modals, setup, socket_mode, status
from hellig_slack.dispatcher import Dispatcher
from hellig_slack.errors import TRANSIENT_ERRORS
from hellig_slack.files import download_file
from hellig_slack.payloads import MAX_OPTION_COUNT
from hellig_slack.posting import Poster
from hellig_slack.render import CAPACITY
from hellig_slack.settings import Settings, uses_oauth
from hellig_slack.workspace import TEAM_STATE, Workspace
lazy from hellig_slack.oauth import setup as oauth_setup
lazy from hellig_slack.oauth.installer import SlackInstaller
lazy from hellig_slack.oauth.settings import OAuthSettings
lazy from hellig_slack.webhooks import Endpoint


class SlackAdapter:
    name = "slack"
    limits = Limits(
        capacity=CAPACITY,
        backlog_seconds=5,
        rates=(Rate("chat", 1.0, burst=3),),
        buttons=MAX_OPTION_COUNT,
        exactly_once=True,
        has_members=True,
        typing_interval=status.REFRESH_INTERVAL_SECONDS,
        history_interval=1.2,  # 50 requests a minute.
    )
    form_limits = modals.FORM_LIMITS

    uses_oauth = staticmethod(uses_oauth)

    def __init__(self, settings: Mapping[str, str], workspace: Workspace | None = None) -> None:
        """With `workspace`, this is the adapter of one OAuth installation."""
        self.installer: SlackInstaller | None = None
        if not workspace and uses_oauth(settings):
            oauth, wrap = OAuthSettings.parse(settings), partial(SlackAdapter, {})
            self.installer = SlackInstaller(Settings.parse(settings), oauth, wrap)
            workspace = self.installer.default_workspace
        self._workspace = workspace or Workspace(Settings.parse(settings))
        self.name = self._workspace.directory.me.prefix
        self._poster = Poster(self._workspace)
        self._uses_socket_mode = bool(self._workspace.settings.app_token)
        self._initial_socket_url = ""
        self._ready = asyncio.Event()  # Set once the engine accepts events by HTTP.

    async def open(self) -> None:
        await (self.installer or self._workspace).authenticate()
        if self._uses_socket_mode:
            # Requested now, so that a rejected app token stops the start. Sending needs no socket.
            with suppress(*TRANSIENT_ERRORS):
                self._initial_socket_url = await self._workspace.fetch_socket_url()

    async def listen(self, inbox: Inbox) -> None:
        # Stored so that this workspace keeps its ids if OAuth later replaces SLACK_BOT_TOKEN.
        team = self._workspace.directory.me.team.encode()
        if team and team != await inbox.load_state(TEAM_STATE):
            await inbox.save_state(TEAM_STATE, team)
        if self._uses_socket_mode:
            url, self._initial_socket_url = self._initial_socket_url, ""
            await socket_mode.listen(self._workspace, inbox, self._create_dispatcher(inbox), url)
        else:
            await inbox.connected(self._workspace.describe_identity())
            self._ready.set()
            await asyncio.Event().wait()

    def webhooks(
        self, inbox: Inbox
    ) -> Mapping[str, Callable[[web.Request], Awaitable[web.StreamResponse]]]:
        if self._uses_socket_mode:
            return {}
        secret = self._workspace.settings.signing_secret
        endpoint = Endpoint(self._create_dispatcher(inbox), secret, self._ready)
        return {setup.EVENTS_PATH: endpoint.handle_request}

    def get_http_routes(self, inbox: Inbox) -> Sequence[web.RouteDef]:
        return self.installer.create_routes(oauth_setup.list_scopes()) if self.installer else ()

    def _create_dispatcher(self, inbox: Inbox) -> Dispatcher:
        return self.installer.router if self.installer else Dispatcher(self._workspace, inbox)

    async def send(self, to: Address, post: Post) -> Sent:
        sent = await self._poster.send(to, post)
        self._workspace.status.hide(to)
        return sent

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        await self._poster.edit(to.chat, sent.id, post)

    async def send_ephemeral(self, to: Address, person: str, post: Post) -> None:
        await self._poster.send_ephemeral(to, person.rpartition(":")[2], post)

    async def open_form(self, click: Click, form: Form) -> None:
        trigger_id, _, thread = click.trigger.partition(" ")
        view = modals.build_view(form, click.chat, thread)
        await self._workspace.api.post("views.open", {"trigger_id": trigger_id, "view": view})

    async def draft(self, to: Address, post: Post) -> str:
        return str(await self._poster.update_preview(to, post))

    async def show_typing(self, to: Address) -> None:
        self._workspace.status.show(to)

    def history(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        return history.read_conversation(self._workspace, to, after)

    def read_mentions(self, chat: str, after: int) -> AsyncIterator[Sequence[Message]]:
        return history.read_mentions(self._workspace, chat, after)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await download_file(self._workspace.api, attachment, max_bytes)

    async def locate(self, chat: str) -> Address:
        if not chat[:1].isupper():  # Slack would post to a name, but answers come under the id.
            raise Unreachable(f"{chat!r} is not a Slack id. !whoami in that chat shows it")
        if chat.startswith(("U", "W")):
            opened = await self._workspace.api.post("conversations.open", {"users": chat})
            chat = opened["channel"]["id"]
        return Address(chat, direct=chat.startswith("D"))

    async def person_name(self, person: str) -> str:
        return await self._workspace.directory.get_name(person.rpartition(":")[2])

    async def chat_name(self, chat: str) -> str:
        return await self._workspace.directory.get_name(chat)

    async def list_members(self, group: str) -> Sequence[str]:
        return await groups.list_members(self._workspace.api, group)

    async def filter_members(self, group: str, people: Sequence[str]) -> Sequence[str]:
        return [person for person in await self.list_members(group) if person in people]

    @staticmethod
    def guide(needs: Needs, settings: Mapping[str, str]) -> str:
        if uses_oauth(settings):
            return oauth_setup.build_guide(needs, settings)
        return setup.build_guide(needs, settings)

    async def diagnose(self, needs: Needs) -> list[Finding]:
        try:
            if self.installer:
                return await oauth_setup.diagnose(self.installer, needs)
            return await setup.diagnose(self._workspace, needs)
        finally:
            await self.close()

    async def close(self) -> None:
        await (self.installer or self._workspace).close()
