"""The Bot API's methods, refusing what Telegram refuses."""

import asyncio
import math
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from tests.fakes.platform import Said, Shown
from tests.fakes.reading import units
from tests.fakes.telegram_server import ApiError, BotApiServer, HangUp
from tests.fakes.telegram_text import read

BOT = {"id": 7000000001, "is_bot": True, "first_name": "Hellig", "username": "hellig_bot"}
CHAT_ACTIONS = ("typing", "upload_document", "upload_photo")  # Those that suit our posts.
RATES = {"chat": (4, 1.0), "group": (20, 60.0), "all": (30, 1.0)}  # Posts in so many seconds.


@dataclass(eq=False)
class Chat:
    wire: dict
    last_id: int = 0
    messages: dict[int, Said | Shown] = field(default_factory=dict)
    topics: set[int] = field(default_factory=set)
    closed_topics: set[int] = field(default_factory=set)
    drafts: dict[int | None, Shown] = field(default_factory=dict)  # By topic.
    kicked: bool = False
    moved_to: Chat | None = None

    @property
    def id(self):
        return f"telegram:{self.wire['id']}"

    @property
    def private(self):
        return self.wire["type"] == "private"


class BotApi(BotApiServer):
    def __init__(self):
        super().__init__()
        self.privacy = False  # On: in groups, only commands and replies to the bot are delivered.
        self.chats = {}  # By numeric id.
        self.names = {}  # People, by id as a string.
        self.wire = {}  # Each `Said` and `Shown` as a Bot API message.
        self.unanswered = {}  # Who pressed, by callback query.
        self._faults = deque()
        self._recent = defaultdict(deque)

    def fail_sends(self, *faults):
        self._faults += faults

    def kick(self, chat):
        self.chat(chat).kicked = True

    def chat(self, id):
        return self.chats[int(id.removeprefix("telegram:"))]

    def compose(self, chat, author, replied=None, topic=None):
        """Start a message, with the fields that place it."""
        chat.last_id += 1
        now = int(time.time())
        message = {"message_id": chat.last_id, "from": author, "chat": chat.wire, "date": now}
        if replied:
            quoted = self.wire[replied]
            message["reply_to_message"] = {k: quoted[k] for k in quoted if k != "reply_to_message"}
            if chat.wire["type"] == "supergroup" and not topic:
                message["message_thread_id"] = quoted.get("message_thread_id", int(replied.id))
        if topic:
            root = {**message, "message_id": topic}
            root["forum_topic_created"] = {"name": "Topic", "icon_color": 7322096}
            message.setdefault("reply_to_message", root)
            message |= {"message_thread_id": topic, "is_topic_message": True}
        return message

    async def api_getme(self, params):
        return BOT | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy}

    async def api_getchat(self, params):
        self.requests["lookup"] += 1
        gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription")
        return self._target(params).wire | {
            "accent_color_id": 0,
            "max_reaction_count": 11,
            "accepted_gift_types": dict.fromkeys((*gifts, "gifts_from_channels"), False),
        }

    async def api_getfile(self, params):
        id = params["file_id"]
        if id not in self.files:
            raise ApiError(400, "Bad Request: invalid file_id")
        if (size := len(self.files[id])) > 20 * 2**20:
            raise ApiError(400, "Bad Request: file is too big")
        path = f"documents/{id}"
        return {"file_id": id, "file_unique_id": id, "file_size": size, "file_path": path}

    async def api_setmycommands(self, params):
        commands = {entry["command"]: entry["description"] for entry in params["commands"]}
        if len(params["commands"]) > 100:
            raise self.invalid("BOT_COMMANDS_TOO_MUCH")
        for name, description in commands.items():
            if not (re.fullmatch(r"[a-z0-9_]{1,32}", name) and 0 < len(description) <= 256):
                raise self.invalid("BOT_COMMAND_INVALID")
        self.commands = commands
        return True

    async def api_answercallbackquery(self, params):
        if units(params.get("text", "")) > 200:
            raise self.invalid("MESSAGE_TOO_LONG")
        person = self.unanswered.pop(params["callback_query_id"], None)
        if person is None:
            raise ApiError(400, "Bad Request: query is too old or query ID is invalid")
        if params.get("text"):
            self.notices.append((person, params["text"]))
        return True

    async def api_sendchataction(self, params):
        if params.get("action") not in CHAT_ACTIONS:
            raise self.invalid("wrong parameter action in request")
        self.typing.append(self._target(params).id)
        return True

    async def api_sendmessage(self, params):
        return await self._send(params, self._read(params), {"text": params["text"]})

    async def api_senddocument(self, params):
        document = params["document"]
        name, data = params[document[9:]] if isinstance(document, str) else document
        if not data:
            raise ApiError(400, "Bad Request: file must be non-empty")
        caption = params.get("caption", "")
        if units(caption) > 1024:
            raise self.invalid("message caption is too long")
        text = {"text": caption, "entities": params.get("caption_entities", [])}
        look = self._read(params | text) if caption else {"text": "", "notified": set()}
        id = f"file{len(self.files)}"
        self.files[id] = data
        fields = {"document": {"file_id": id, "file_unique_id": id, "file_name": name}}
        fields |= {"caption": caption} if caption else {}
        return await self._send(params, look | {"files": {name: data}}, fields)

    async def api_sendmessagedraft(self, params):
        self.requests["draft"] += 1
        chat = self._target(params)
        if not (chat.private and params.get("draft_id")):
            raise self.invalid("TEXTDRAFT_PEER_INVALID")
        text, topic = self._read(params)["text"], params.get("message_thread_id")
        if topic not in chat.drafts:
            chat.drafts[topic] = draft = Shown("draft", chat.id, text, None, params, streaming=True)
            draft.root = draft
            self.shown.append(draft)
        chat.drafts[topic].text = text
        chat.drafts[topic].versions.append(text)
        return True

    async def api_editmessagetext(self, params):
        self.requests["edit"] += 1
        chat = self._target(params)
        post = chat.messages.get(params["message_id"])
        if not isinstance(post, Shown):
            raise ApiError(400, "Bad Request: message to edit not found")
        if "force_reply" in post.raw.get("reply_markup", {}) or post.files:
            raise ApiError(400, "Bad Request: message can't be edited")
        if "force_reply" in params.get("reply_markup", {}):
            raise self.invalid("inline keyboard expected")
        look = self._read(params)
        self._pace(chat)
        if all(
            (params.get(key) or None) == (post.raw.get(key) or None)
            for key in ("text", "entities", "reply_markup")
        ):
            raise ApiError(400, "Bad Request: message is not modified")
        post.text, post.buttons, post.raw = look["text"], look["buttons"], params
        post.versions.append(post.text)
        message = self.wire[post]
        message["text"] = params["text"]
        if post.buttons:  # The last keyboard stays on the wire, for stale presses.
            old = message.get("reply_markup", {}).get("inline_keyboard", [])
            rows = params["reply_markup"]["inline_keyboard"]
            message["reply_markup"] = {"inline_keyboard": rows + old}
        return {key: message[key] for key in message if key != "reply_markup"}

    async def api_deletemessage(self, params):
        self.requests["delete"] += 1
        post = self._target(params).messages.pop(params["message_id"], None)
        if not isinstance(post, Shown):
            raise ApiError(400, "Bad Request: message to delete not found")
        self.shown.remove(post)
        return True

    async def _send(self, params, look, fields):
        self.requests["send"] += 1
        chat = self._target(params)
        self._pace(chat)
        fault = self._faults.popleft() if self._faults else None
        if isinstance(fault, Exception):
            raise fault
        if isinstance(fault, int | float):
            raise ApiError(429, f"Too Many Requests: retry after {fault}", retry_after=fault)
        if fault == "error":
            raise ApiError(500, "Internal Server Error")
        if fault == "format":
            raise ApiError(400, "Bad Request: can't parse entities")
        if fault == "drop":
            raise HangUp
        reply = params.get("reply_parameters", {})
        replied = chat.messages.get(reply.get("message_id"))
        if reply and not (replied or reply.get("allow_sending_without_reply")):
            raise ApiError(400, "Bad Request: message to be replied not found")
        topic = params.get("message_thread_id")
        message = self.compose(chat, BOT, replied, topic) | fields
        post = Shown(str(chat.last_id), chat.id, root=None, raw=params, **look)
        post.root = replied.root if replied else post
        if draft := chat.drafts.pop(topic, None):
            self.shown.remove(draft)
            post.versions += draft.versions
        post.versions.append(post.text)
        if post.buttons:
            message["reply_markup"] = params["reply_markup"]
        chat.messages[chat.last_id], self.wire[post] = post, message
        self.shown.append(post)
        self.changed()
        if self.on_post:
            await asyncio.shield(self.on_post(post))  # It may be what kills the bot.
        if fault == "lost":
            raise HangUp
        return message

    def _target(self, params):
        chat = self.chats.get(params.get("chat_id"))
        if chat is None:
            raise ApiError(400, "Bad Request: chat not found")
        if chat.moved_to:
            upgraded = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, upgraded, migrate_to_chat_id=chat.moved_to.wire["id"])
        if chat.kicked:
            why = "blocked by the user" if chat.private else "kicked from the group chat"
            raise ApiError(403, f"Forbidden: bot was {why}")
        if params.get("message_thread_id") in chat.closed_topics:
            raise ApiError(400, "Bad Request: TOPIC_CLOSED")
        if "message_thread_id" in params and params["message_thread_id"] not in chat.topics:
            raise self.invalid("message thread not found")
        return chat

    def _read(self, params):
        if not params.get("text", "").strip():
            raise self.invalid("message text is empty")
        if units(params["text"]) > 4096:
            raise self.invalid("message is too long")
        try:
            reading = read(params)
        except ValueError as error:
            raise self.invalid(f"can't parse entities: {error}") from None
        rows = params.get("reply_markup", {}).get("inline_keyboard", [])
        keys = [key for row in rows for key in row]
        if len(keys) > 100 or any(len(row) > 8 for row in rows):
            raise self.invalid("reply markup is too long")
        if not all(key["text"] and 0 < len(key["callback_data"].encode()) <= 64 for key in keys):
            raise self.invalid("BUTTON_DATA_INVALID")
        text, notified = reading.text, set()
        for id in map(str, reading.notified):
            name = self.names.get(id, id)
            text = text.replace(f"@{id}", f"@{name}")
            notified.add(name)
        return {"text": text, "notified": notified, "buttons": [key["text"] for key in keys]}

    def _pace(self, chat):
        if not self.enforce_rates:
            return
        now = time.monotonic()
        scopes = [("all", None), ("chat", chat)] + ([] if chat.private else [("group", chat)])
        for scope in scopes:
            (most, seconds), times = RATES[scope[0]], self._recent[scope]
            while times and times[0] <= now - seconds:
                times.popleft()
            if len(times) >= most:
                self.requests["rate_limited"] += 1
                wait = math.ceil(times[0] + seconds - now)
                raise ApiError(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        for scope in scopes:
            self._recent[scope].append(now)
