"""Passes Slack's payloads to the inbox, independently of their transport."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from functools import partial
from html import escape
from typing import Protocol
from weakref import WeakValueDictionary

from msgspec.structs import replace

from hellig.chat import FormResult, Inbox, define_message, translate
from hellig_slack import modals, parse
from hellig_slack.api import Json, retry_read
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.markup import find_unlabelled_ids
from hellig_slack.workspace import Workspace

log = logging.getLogger("hellig.slack")

# Slack allows 3 s for an ack, and never redelivers a command or a click.
INTERACTION_TIMEOUT_SECONDS = 2.3
LOOKUP_FAILED_NOTICE = define_message(
    "I couldn't check your account with Slack just now. Please try again."
)


class Acknowledge(Protocol):
    def __call__(self, body: Json | None = None, /) -> Awaitable[object]: ...


class Dispatcher:
    def __init__(self, workspace: Workspace, inbox: Inbox) -> None:
        self._workspace = workspace
        self._directory = workspace.directory
        self._resolver = workspace.resolver
        self._inbox = inbox
        # By chat and thread: a message must not overtake one that is waiting for a look-up.
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def is_relevant(self, payload: Json) -> bool:
        """Return False if `payload` needs only an ack, as the echoes of the bot's posts do."""
        if not (event := payload.get("event")):
            is_click = payload.get("type") == "block_actions"
            return is_click or "command" in payload or modals.is_submission(payload)
        if event.get("type") not in ("message", "app_mention"):
            return bool(event.get("type") == "channel_id_changed")
        return (
            self._resolver.is_from_person(event)
            and not event.get("edited")
            and bool(
                event.get("thread_ts")
                or parse.is_direct(event)
                or parse.mentions_bot(event, self._directory.me)
                or str(event.get("text")).startswith("!")
            )
        )

    async def dispatch(self, payload: Json, acknowledge: Acknowledge) -> None:
        """Store a relevant `payload`, and only then call `acknowledge`."""
        if not (event := payload.get("event")):
            if modals.is_submission(payload):
                return await self._handle_submission(payload, acknowledge)
            handle = self._handle_command if "command" in payload else self._handle_click
            return await handle(payload, acknowledge)
        if event["type"] == "channel_id_changed":
            old_chat, new_chat = event["old_channel_id"], event["new_channel_id"]
            await self._inbox.moved(old_chat, new_chat, keeps_ids=True)
        else:
            await self._handle_message(event)
        await acknowledge()

    async def _handle_message(self, event: Json) -> None:
        thread = "" if parse.is_direct(event) else event.get("thread_ts") or event["ts"]
        key = event["channel"], thread
        if key in self._locks or not (message := self._resolver.resolve_from_cache(event)):
            async with self._locks.setdefault(key, asyncio.Lock()):
                message = await self._resolver.resolve(event)
        self._workspace.status.record_message(message)
        await self._inbox.accept(message)

    async def _handle_command(self, payload: Json, acknowledge: Acknowledge) -> None:
        chat, received_at = payload["channel_id"], time.time()
        self._workspace.record_command(chat, response_url := payload.get("response_url", ""))
        try:
            async with (
                asyncio.timeout(INTERACTION_TIMEOUT_SECONDS),
                self._locks.setdefault((chat, ""), asyncio.Lock()),
            ):
                sender = await self._get_user(payload["user_id"])
                ids = find_unlabelled_ids(payload.get("text") or "")
                names = await self._directory.get_names(ids)
        except TRANSIENT_ERRORS:
            log.warning("slack: a command in %s was refused: users.info timed out", chat)
            await acknowledge()
            return await self._workspace.send_command_response(
                response_url, self._format_lookup_failure()
            )
        message = parse.parse_command(
            payload,
            sender,
            self._directory.me,
            names,
            command_names=[command.name for command in self._inbox.commands],
            received_at=received_at,
        )
        self._workspace.status.record_message(message)
        await self._inbox.accept(message)
        await acknowledge()

    async def _handle_click(self, payload: Json, acknowledge: Acknowledge) -> None:
        if not (chat := parse.get_click_chat(payload)) or not payload.get("actions"):
            await acknowledge()
            return
        notice: str | None
        try:
            async with asyncio.timeout(INTERACTION_TIMEOUT_SECONDS):
                sender = await self._get_user(payload["user"]["id"])
        except TRANSIENT_ERRORS:
            log.warning("slack: a click in %s was refused: users.info timed out", chat)
            notice = self._format_lookup_failure()
        else:
            notice = await self._inbox.click(parse.parse_click(payload, chat, sender))
        await acknowledge()
        if notice:
            await self._post_ephemeral(chat, parse.get_click_thread(payload), payload, notice)

    async def _handle_submission(self, payload: Json, acknowledge: Acknowledge) -> None:
        state = modals.ViewState.parse(payload["view"].get("private_metadata") or "")
        values = modals.parse_values(payload["view"])
        try:
            async with asyncio.timeout(INTERACTION_TIMEOUT_SECONDS):
                sender = await self._get_user(payload["user"]["id"])
        except TRANSIENT_ERRORS:
            log.warning("slack: a form in %s was refused: users.info timed out", state.chat)
            # An error keeps the modal open, with all that was typed.
            result = FormResult(
                errors=dict.fromkeys(list(values)[:1], self._format_lookup_failure())
            )
        else:
            click = replace(parse.parse_click(payload, state.chat, sender), token=state.token)
            result = await self._inbox.submit_form(click, values)
        await acknowledge(modals.build_errors_response(result.errors) if result.errors else None)
        if result.notice and not result.errors:
            await self._post_ephemeral(state.chat, state.thread, payload, result.notice)

    def _format_lookup_failure(self) -> str:
        with self._inbox.use_locale(""):
            return translate(LOOKUP_FAILED_NOTICE)

    async def _get_user(self, id: str) -> parse.User:
        return await retry_read(partial(self._directory.users.get, id))

    async def _post_ephemeral(self, chat: str, thread: str, payload: Json, notice: str) -> None:
        user, text = payload["user"]["id"], escape(notice, quote=False)
        fields = {"channel": chat, "user": user, "text": text}
        if thread:
            fields["thread_ts"] = thread
        try:
            await self._workspace.api.post("chat.postEphemeral", fields)
        except (*PERMANENT_ERRORS, *TRANSIENT_ERRORS) as error:
            log.warning("slack: could not show a notice in %s: %s", chat, error)
