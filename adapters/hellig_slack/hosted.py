"""The adapter inside a Bolt app, which receives the events and passes on the candidates."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, override

from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from hellig.chat import Inbox
from hellig.chat.hosts import Declined, HostedInbox, Preview
from hellig_slack import modals, parse
from hellig_slack.adapter import SlackAdapter
from hellig_slack.api import Json
from hellig_slack.dispatcher import Dispatcher

log = logging.getLogger("hellig.slack")

# Bolt reports that it asked for a socket, but not that the socket is open.
SOCKET_OPEN_SECONDS = 1.0


def get_preview(payload: Json) -> Preview | None:
    """Summarize a message or a slash command; return None for any other payload."""
    if event := payload.get("event"):
        if event.get("type") not in ("message", "app_mention") or "user" not in event:
            return None
        thread, sent_at = event.get("thread_ts", ""), float(event.get("ts", 0))
        return Preview(event.get("channel", ""), thread, event.get("text") or "", sent_at)
    if command := payload.get("command"):
        text = f"/{payload.get('text') or 'help'}" if command[1:] == parse.ROOT_COMMAND else command
        return Preview("", "", text, 0)  # It answers no question, so only its name counts.
    return None


def get_token(payload: Json) -> str:
    """Return the token of a click or of a form's submission, or "" for any other payload."""
    if modals.is_submission(payload):
        return modals.ViewState.parse(payload["view"].get("private_metadata") or "").token
    if payload.get("type") == "block_actions" and payload.get("actions"):
        return parse.parse_click(payload, "", parse.User("")).token
    return ""


class HostedAdapter(SlackAdapter):
    is_attached = True

    def __init__(self, client: WebClient | AsyncWebClient) -> None:
        settings = {"SLACK_BOT_TOKEN": client.token or "", "SLACK_API_URL": client.base_url}
        super().__init__(settings | {"SLACK_SIGNING_SECRET": "The host verifies requests."})
        self._client = client
        self._dispatcher: Dispatcher
        self._gap = asyncio.Event()  # Set while the host's new socket may have missed messages.
        self._gap_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    @override
    async def open(self) -> None:
        self._workspace.api.sdk.proxy = self._client.proxy
        await super().open()

    @override
    def webhooks(self, inbox: Inbox) -> Mapping[str, Any]:
        return {}

    @override
    async def listen(self, inbox: Inbox) -> None:
        self._dispatcher = Dispatcher(self._workspace, inbox)
        await inbox.connected(self._workspace.describe_identity())
        self._ready.set()
        while True:
            await self._gap.wait()
            await asyncio.sleep(SOCKET_OPEN_SECONDS)
            await self._report_gap(inbox)

    @override
    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await super().close()

    def note_new_socket(self) -> None:
        self._gap.set()

    async def claim_payload(self, inbox: HostedInbox, payload: Json) -> Json | None:
        """Store `payload` and return its acknowledgement's body, or None if it is the host's."""
        preview, token = get_preview(payload), get_token(payload)
        if preview and not await inbox.is_candidate(preview):
            return None
        is_click = token and not modals.is_submission(payload)  # A form has our `callback_id`.
        if is_click and not await inbox.owns_token(parse.get_click_chat(payload) or "", token):
            return None
        await self._ready.wait()
        if not self._dispatcher.is_relevant(payload):
            return None
        await self._report_gap(inbox)
        acknowledged: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()

        async def acknowledge(body: Json | None = None) -> None:
            if not acknowledged.done():
                acknowledged.set_result(body or {})

        async def dispatch_payload() -> None:
            try:
                await self._dispatcher.dispatch(payload, acknowledge)
            except Declined:
                if not acknowledged.done():
                    acknowledged.set_result(None)
            except Exception as error:
                if acknowledged.done():
                    log.warning("slack: an event failed after its acknowledgement: %r", error)
                else:
                    acknowledged.set_exception(error)

        # A task, since a notice may follow the acknowledgement.
        self._tasks.add(task := asyncio.create_task(dispatch_payload()))
        task.add_done_callback(self._tasks.discard)
        body = await acknowledged
        return body if preview or token else None  # A channel's new id concerns the host too.

    async def _report_gap(self, inbox: Inbox) -> None:
        async with self._gap_lock:
            if self._gap.is_set():
                await inbox.connected(self._workspace.describe_identity())
                self._gap.clear()
