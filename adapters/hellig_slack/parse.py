"""Converts Slack's payloads to Hellig's events, without network access."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Self
from uuid import uuid4

from hellig.chat import Address, Attachment, Click, Message, define_message
from hellig_slack.api import Json
from hellig_slack.content import Content
from hellig_slack.markup import decode_markup, has_mention, remove_mention

ROOT_COMMAND = "hellig"
"""`/hellig NAME` stands for commands that cannot have a slash command of their own."""

UNREADABLE_NOTICE = define_message(
    "I can't read that kind of message. Please send it as text or as a file."
)

# Slack writes these in a user's name, so they are not input.
_SYSTEM_SUBTYPE_PREFIXES = (
    *("app_conversation_", "assistant_app_thread", "bot_", "channel_", "ekm_", "group_"),
    *("joiner_notification", "message_changed", "message_deleted", "message_replied"),
    *("pinned_item", "reminder_", "slackbot_", "tabbed_canvas_", "tombstone", "unpinned_item"),
)


class Identity(NamedTuple):
    """The bot, as `auth.test` describes it."""

    name: str = ""
    user: str = ""
    bot: str = ""
    team: str = ""
    """The workspace's id, or the organization's for an organization-wide installation."""
    prefix: str = "slack"
    """What the installation's ids begin with."""

    def is_author(self, event: Json) -> bool:
        return event.get("user") == self.user or event.get("bot_id") == self.bot


class User(NamedTuple):
    """What `users.info` says of a user. The defaults grant no access."""

    name: str
    team: str = ""
    server: str = ""
    """Empty for a guest, so that a workspace's id in `HELLIG_ALLOW` admits only its members."""
    is_member: bool = False
    prefix: str = "slack"
    locale: str = ""


class Anchor(NamedTuple):
    """What a reply needs to know about the message before it."""

    thread: str = ""  # Set only in a DM, whose address has no thread.
    ts: str = ""
    user: str = ""
    team: str = ""

    @classmethod
    def parse(cls, anchor: str) -> Self:
        return cls(*anchor.split(" "))

    def __str__(self) -> str:
        return " ".join(self)


def get_anchor_thread(anchor: str) -> str:
    return anchor.partition(" ")[0]


def ts_to_order(ts: str) -> int:
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))


def order_to_ts(order: int) -> str:
    return f"{order // 1_000_000}.{order % 1_000_000:06}"


def get_app_id(event: Json) -> str | None:
    """Return the id of the bot, workflow or app that posted `event`, if one did."""
    if event.get("bot_id") or event.get("subtype") == "bot_message":
        return str(event.get("bot_id") or event.get("username"))
    return "USLACKBOT" if event.get("user") == "USLACKBOT" else None


def is_system_message(event: Json) -> bool:
    subtype = event.get("subtype")
    return bool(event.get("hidden") or (subtype and subtype.startswith(_SYSTEM_SUBTYPE_PREFIXES)))


def is_direct(event: Json) -> bool:
    return event.get("channel_type") == "im" or event.get("channel", "").startswith("D")


def mentions_bot(event: Json, me: Identity) -> bool:
    return event.get("type") == "app_mention" or has_mention(event.get("text") or "", me.user)


def parse_user(user: Json, me: Identity) -> User:
    """Convert the `user` of a `users.info` response."""
    name = get_display_name(user | (user.get("profile") or {})) or user.get("id", "")
    grid_user = user.get("enterprise_user") or {}
    teams = user.get("team_id"), grid_user.get("enterprise_id"), *(grid_user.get("teams") or ())
    is_internal = bool(me.team) and me.team in teams and not user.get("is_stranger")
    team = me.team if is_internal else user.get("team_id") or ""
    server = f"{me.prefix}:{team}" if team else ""
    if team.startswith("E"):  # A stream's recipient needs a workspace, not an organization.
        team = user.get("team_id") or team
    if any(map(user.get, ("is_restricted", "is_ultra_restricted", "deleted"))):
        return User(name, team, prefix=me.prefix, locale=user.get("locale") or "")
    return User(name, team, server, is_internal, me.prefix, user.get("locale") or "")


def get_display_name(names: Json) -> str | None:
    return names.get("display_name") or names.get("real_name") or names.get("name")


def parse_message(
    event: Json, content: Content, sender: User, me: Identity, names: Mapping[str, str]
) -> Message:
    chat, ts, user, thread = event["channel"], event["ts"], event["user"], event.get("thread_ts")
    direct = is_direct(event)
    return Message(
        id=ts,
        order=ts_to_order(ts),
        address=Address(chat, direct=True) if direct else Address(chat, thread or ts),
        sender=f"{sender.prefix}:{user}",
        text=decode_markup(content.text, names),
        addressed=direct or mentions_bot(event, me),
        anchor=str(Anchor(thread if direct and thread else "", ts, user, sender.team)),
        sender_name=sender.name,
        server=sender.server,
        member=sender.is_member,
        locale=sender.locale,
        attachments=tuple(map(parse_file, content.files)) if content.files else (),
        sent_at=float(ts),
        quote=content.quote and decode_markup(content.quote, names),
        notice="" if content.is_complete else UNREADABLE_NOTICE,
    )


def parse_command(
    payload: Json,
    sender: User,
    me: Identity,
    names: Mapping[str, str],
    *,
    command_names: Collection[str],
    received_at: float,
) -> Message:
    name = payload["command"].lstrip("/")
    text = decode_markup(remove_mention(payload.get("text") or "", me.user), names).strip()
    if name == ROOT_COMMAND and name not in command_names:
        name, text = text.lstrip("/") or "help", ""
    chat, user = payload["channel_id"], payload["user_id"]
    return Message(
        id=payload.get("trigger_id") or uuid4().hex,
        order=0,
        address=Address(chat, direct=chat.startswith("D")),
        sender=f"{sender.prefix}:{user}",
        text=f"/{name} {text}".rstrip(),
        addressed=True,
        anchor=str(Anchor(user=user, team=sender.team)),
        sender_name=sender.name,
        server=sender.server,
        member=sender.is_member,
        locale=sender.locale,
        sent_at=received_at,  # A command has no timestamp, and Slack never redelivers one.
    )


def get_click_chat(payload: Json) -> str | None:
    channel, container = payload.get("channel") or {}, payload.get("container") or {}
    return channel.get("id") or container.get("channel_id")


def get_click_thread(payload: Json) -> str:
    post = (payload.get("container") or {}) | (payload.get("message") or {})
    return str(post.get("thread_ts") or "")


def parse_click(payload: Json, chat: str, sender: User) -> Click:
    action = (payload.get("actions") or [{}])[0]
    return Click(
        chat=chat,
        sender=f"{sender.prefix}:{payload['user']['id']}",
        token=str((action.get("selected_option") or action).get("value") or ""),
        sender_name=sender.name,
        trigger=f"{payload.get('trigger_id', '')} {get_click_thread(payload)}",
        server=sender.server,
        member=sender.is_member,
        locale=sender.locale,
    )


def parse_file(file: Json) -> Attachment:
    return Attachment(
        name=file.get("name") or "file",
        type=file.get("mimetype") or "application/octet-stream",
        size=file.get("size") or 0,
        ref=file.get("url_private") or file.get("url_private_download") or file.get("id", ""),
    )
