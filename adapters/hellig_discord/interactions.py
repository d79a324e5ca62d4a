"""Button clicks and slash commands, to which Discord needs a response within three seconds."""

import asyncio
import json
import logging
from collections.abc import Sequence

from hellig.chat import Button, Click, Command, Form, Inbox, Message, Refused, translate
from hellig_discord.commands import CHAT_INPUT
from hellig_discord.directory import Channel, Directory, format_server_id, get_display_name
from hellig_discord.incoming import IN_THREAD
from hellig_discord.modals import build_modal, parse_values
from hellig_discord.payloads import MAX_LENGTH, build_button_rows, truncate_text
from hellig_discord.permissions import find_missing_permissions
from hellig_discord.rest import Json, Rest
from hellig_discord.snowflakes import get_timestamp

log = logging.getLogger("hellig.discord")

COMMAND, CLICK, SUBMISSION = 2, 3, 5
RESPOND, ACKNOWLEDGE, MODAL = 4, 6, 9
OTHER_PRIVATE_CHANNEL = 2  # The context of a DM or group that the bot is not in.
EPHEMERAL_WITHOUT_EMBEDS = 64 | 4
RESPONSE_TIMEOUT = 3
STORE_TIMEOUT = 2


def find_command(event: Json, commands: Sequence[Command]) -> Command | None:
    """Return the command that `event` invokes, or None if it is not Hellig's."""
    data = event["data"]
    if data.get("type", CHAT_INPUT) != CHAT_INPUT:
        return None
    return next((command for command in commands if command.name.lower() == data["name"]), None)


def get_locale(event: Json) -> str:
    """Only an interaction has its sender's language; a message does not."""
    return str(event.get("locale") or "")


def format_receipt(event: Json, inbox: Inbox) -> str:
    with inbox.use_locale(get_locale(event)):
        return translate("Got `/{command}`.", command=event["data"]["name"])


def check_permissions(event: Json, inbox: Inbox) -> str:
    with inbox.use_locale(get_locale(event)):
        return _find_refusal(event)


def _find_refusal(event: Json) -> str:
    """Return a notice if the bot cannot post where the command was used, else ""."""
    if event.get("context") == OTHER_PRIVATE_CHANNEL:
        return translate(
            "I can't post here, so nothing was started. Please send me a direct message."
        )
    if not event.get("guild_id") or event.get("app_permissions") is None:
        return ""
    thread = (event.get("channel") or {}).get("thread_metadata")
    required = ["View Channels", "Send Messages in Threads" if thread else "Send Messages"]
    if thread and thread.get("locked"):
        required.append("Manage Threads")
    if missing := find_missing_permissions(int(event["app_permissions"]), *required):
        return translate(
            "I can't post here, so nothing was started. Ask a server admin to give me: "
            "{permissions}.",
            permissions=", ".join(missing),
        )
    return ""


class Interactions:
    def __init__(self, rest: Rest, directory: Directory) -> None:
        self._rest = rest
        self._directory = directory
        self._unanswered: set[str] = set()  # The triggers of clicks that have no response yet.

    async def parse_command(self, event: Json, command: Command) -> Message:
        id = str(event["id"])
        # Discord takes only lower-case names, so restore the app's own spelling.
        keys = {key.lower(): key for key in command.options}
        words = [f"/{command.name}"]
        for option in event["data"].get("options") or ():
            value = json.dumps(str(option.get("value", "")), ensure_ascii=False)
            words.append(f"{keys.get(option['name'], option['name'])}={value}")
        channel = await self.get_channel(event)
        sender, sender_name = _get_sender(event)
        return Message(
            id=id,
            order=int(id),
            address=channel.address,
            sender=sender,
            text=" ".join(words),
            addressed=True,
            anchor=IN_THREAD if channel.address.thread else "",
            sender_name=sender_name,
            chat_name=await self._directory.get_chat_name(channel),
            server=format_server_id(event.get("guild_id")),
            locale=get_locale(event),
            sent_at=get_timestamp(int(id)),
        )

    async def handle_click(self, event: Json, inbox: Inbox) -> None:
        """Store a click or a modal's submission, and respond in time even if the store is slow."""
        self._unanswered.add(trigger := _get_trigger(event))
        async with asyncio.TaskGroup() as group:
            store_task = group.create_task(self.store_click(event, inbox))
            try:
                done, _ = await asyncio.wait([store_task], timeout=STORE_TIMEOUT)
                # A notice after `open_modal` means that Discord refused the modal.
                is_unanswered = trigger in self._unanswered or bool(done and store_task.result()[0])
            finally:
                self._unanswered.discard(trigger)
            try:
                if is_unanswered:
                    await self.send_response(event, *(store_task.result() if done else ()))
            except Exception as error:  # The click is stored regardless.
                log.warning("Could not acknowledge a Discord click: %s", error)
        if not done and store_task.result()[0]:
            path = f"/webhooks/{event['application_id']}/{event['token']}"
            await self._rest.request("POST", path, _build_ephemeral_message(*store_task.result()))

    async def store_click(self, event: Json, inbox: Inbox) -> tuple[str, Button | None]:
        """Return the notice for the sender of the click, if any, and a button to show with it."""
        try:
            sender, sender_name = _get_sender(event)
            click = Click(
                chat=(await self.get_channel(event)).address.chat,
                sender=sender,
                token=str(event["data"].get("custom_id", "")),
                sender_name=sender_name,
                server=format_server_id(event.get("guild_id")),
                locale=get_locale(event),
                trigger=_get_trigger(event),
            )
            if event.get("type") != SUBMISSION:
                return await inbox.click(click) or "", None
            result = await inbox.submit_form(click, parse_values(event["data"]))
            return result.notice, result.button
        except Exception as error:  # The engine logs an outage of the store.
            log.warning("Could not store a Discord click: %r", error)
            with inbox.use_locale(get_locale(event)):
                return translate("That did not go through. Please press the button again."), None

    async def open_modal(self, trigger: str, form: Form) -> None:
        """A modal must be the first response to its click."""
        if trigger not in self._unanswered:
            raise Refused("the click was acknowledged before its form was ready")
        self._unanswered.remove(trigger)
        body = {"type": MODAL, "data": build_modal(form)}
        await self._rest.request("POST", f"/interactions/{trigger}/callback", body)

    async def send_response(
        self, event: Json, notice: str = "", button: Button | None = None
    ) -> None:
        body: Json = {"type": ACKNOWLEDGE}
        if notice:
            body = {"type": RESPOND, "data": _build_ephemeral_message(notice, button)}
        await self._rest.request("POST", f"/interactions/{_get_trigger(event)}/callback", body)

    async def get_channel(self, event: Json) -> Channel:
        channel = event.get("channel") or {}
        if "parent_id" in channel and "type" in channel:
            return self._directory.add_channel(channel, event.get("guild_id", ""))
        return await self._directory.get_event_channel({"channel_id": channel.get("id"), **event})


def _get_sender(event: Json) -> tuple[str, str]:
    """Return the sender's person id and display name."""
    member = event.get("member")
    user = member["user"] if member else event["user"]
    return f"discord:{user['id']}", get_display_name(user, member)


def _get_trigger(event: Json) -> str:
    return f"{event['id']}/{event['token']}"


def _build_ephemeral_message(notice: str, button: Button | None) -> Json:
    return {
        "content": truncate_text(notice, MAX_LENGTH),
        "flags": EPHEMERAL_WITHOUT_EMBEDS,
        "allowed_mentions": {"parse": []},
    } | ({"components": build_button_rows([button])} if button else {})
