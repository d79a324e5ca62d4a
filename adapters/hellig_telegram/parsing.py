"""Telegram's updates as Hellig's events. Nothing here touches the network."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from hellig.chat import Address, Attachment, Click, Command, Message, define_message
from hellig_telegram.api import Json
from hellig_telegram.content import SERVICE_FIELDS, UnsupportedContentError, parse_content
from hellig_telegram.ids import (
    MessageRef,
    build_command_menu,
    get_display_name,
    get_order,
    get_person_id,
    replace_surrogates,
)
from hellig_telegram.inline import MENTION_MARKER, MentionMatcher, apply_entities, remove_mentions
from hellig_telegram.rich import join_lines

log = logging.getLogger("hellig.telegram")

COMMAND = re.compile(r"/([\w-]+)(?:@(\w+))?(?=\s|$)")
UNREADABLE_NOTICE = define_message(
    "I can't read that kind of message. Please send it as text or as a file."
)
ANONYMOUS_NOTICE = define_message(
    "I can't tell who you are while you write anonymously or as a channel, so I "
    "can't act on this. Please send it again from your own account."
)
_PARSE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class CallbackQuery(NamedTuple):
    id: str
    click: Click | None


class Migration(NamedTuple):
    old_chat: str
    new_chat: str


class UpdateParser:
    """Parses updates on behalf of one bot."""

    def __init__(self, bot_user: Json, commands: Sequence[Command]) -> None:
        self._bot_id = bot_user["id"]
        self._username = str(bot_user.get("username", "")).lower()
        self._mentions = MentionMatcher(bot_user)
        self._command_menu = build_command_menu(commands)
        self._command_names = {command.name for command in commands}
        self._logged: LRUCache[tuple[object, ...], None] = LRUCache(1000)

    def parse_updates(self, updates: Sequence[Json]) -> Message | CallbackQuery | Migration | None:
        """Parse one update, or all the parts of one message. Return None if it is not for us."""
        try:
            if "message" in updates[0]:
                return self._parse_message([update["message"] for update in updates])
            if "callback_query" in updates[0]:
                return _parse_callback_query(updates[0]["callback_query"])
            fields = ", ".join(sorted(updates[0].keys() - {"update_id"}))
            self._warn_once("Ignoring Telegram updates of type %s.", fields)
        except _PARSE_ERRORS as error:
            log.warning("Skipped malformed update %s: %r", updates[0].get("update_id"), error)
        return None

    def _parse_message(self, parts: list[Json]) -> Message | Migration | None:
        first = parts[0]
        chat_id = int(first["chat"]["id"])
        chat = str(chat_id)
        if new_chat_id := first.get("migrate_to_chat_id"):
            return Migration(chat, str(new_chat_id))
        if old_chat_id := first.get("migrate_from_chat_id"):
            return Migration(str(old_chat_id), chat)
        if not SERVICE_FIELDS.isdisjoint(first):
            return None

        text, attachments, notice = self._parse_content(parts)
        if mentioned := MENTION_MARKER in text:
            text = remove_mentions(text)
        if command := COMMAND.match(text):
            if command[2] and command[2].lower() != self._username:
                return None
            text = f"/{self._resolve_command(command[1])}{text[command.end() :]}"

        # Reply chains carry a `message_thread_id` too, which cannot be posted to.
        topic = str(first["message_thread_id"]) if first.get("is_topic_message") else ""
        direct = first["chat"].get("type", "private" if chat_id > 0 else "group") == "private"
        parent = first.get("reply_to_message") or {}
        if parent and ("forum_topic_created" in parent or str(parent["message_id"]) == topic):
            parent = {}  # In a topic, whatever is not a reply points at the topic's root.
        addressed = bool(
            direct or mentioned or command or parent.get("from", {}).get("id") == self._bot_id
        )
        if not (addressed or parent or text.startswith("!")):
            return None

        author: Json = first.get("from") or first["sender_chat"]
        if sender_chat := first.get("sender_chat"):
            # Their clicks carry their real id, so they could approve their own request.
            self._warn_once(
                "Not acting for %s in chat %s: it is anonymous.", sender_chat["id"], chat
            )
            if not addressed or first.get("is_automatic_forward"):
                return None
            notice = ANONYMOUS_NOTICE
        elif author.get("is_bot"):
            self._warn_once("Ignoring bot %s in chat %s: bots start nothing.", author["id"], chat)
            return None

        message_id, sender = int(first["message_id"]), get_person_id(author)
        return Message(
            id=str(message_id),
            order=get_order(chat_id, message_id),
            address=Address(chat, topic if direct else str(message_id), topic, direct),
            sender=sender,
            text="" if notice else replace_surrogates(text),
            addressed=addressed,
            loose=not direct,
            reply_to="" if direct else str(parent.get("message_id", "")),
            anchor="" if direct else str(MessageRef(chat, str(message_id), sender)),
            sender_name=replace_surrogates(get_display_name(author)),
            locale=replace_surrogates(str(author.get("language_code") or "")),
            chat_name=replace_surrogates(get_display_name(first["chat"])),
            attachments=() if notice else tuple(attachments),
            sent_at=float(first.get("date", 0)),
            quote=replace_surrogates(_parse_quote(first, parent)),
            notice=notice,
        )

    def _parse_content(self, parts: list[Json]) -> tuple[str, list[Attachment], str]:
        """Return the text, the attachments and, if some content is unreadable, a notice."""
        try:
            return *parse_content(parts, self._mentions), ""
        except UnsupportedContentError as error:
            notice = str(error)
        except _PARSE_ERRORS as error:
            self._warn_once("Cannot parse the content of a Telegram message: %s", repr(error))
            notice = UNREADABLE_NOTICE
        # A caption still shows whether the message addresses the bot.
        captions = (
            apply_entities(part.get("caption", ""), part.get("caption_entities"), self._mentions)
            for part in parts
        )
        return join_lines(captions), [], notice

    def _resolve_command(self, typed_name: str) -> str:
        command = self._command_menu.get(typed_name.lower())
        return command.name if command and typed_name not in self._command_names else typed_name

    def _warn_once(self, template: str, *arguments: object) -> None:
        if (template, *arguments) not in self._logged:
            self._logged[template, *arguments] = None
            log.warning(template, *arguments)


def _parse_quote(message: Json, parent: Json) -> str:
    """Return the passage that `message` quotes, or else all of the message that it replies to."""
    if excerpt := message.get("quote"):
        return apply_entities(excerpt["text"], excerpt.get("entities"), None)
    if not (parent := parent or message.get("external_reply", {})):
        return ""
    try:
        text, attachments = parse_content([parent], None)
    except _PARSE_ERRORS:
        return str(parent.get("caption", ""))
    return join_lines([text, *(f"[file: {file.name}]" for file in attachments)])


def _parse_callback_query(query: Json) -> CallbackQuery:
    if not (query.get("message") and query.get("data")):
        return CallbackQuery(query["id"], None)
    click = Click(
        chat=str(int(query["message"]["chat"]["id"])),
        sender=get_person_id(query["from"]),
        token=replace_surrogates(query["data"]),
        sender_name=replace_surrogates(get_display_name(query["from"])),
        locale=replace_surrogates(str(query["from"].get("language_code") or "")),
    )
    return CallbackQuery(query["id"], click)
