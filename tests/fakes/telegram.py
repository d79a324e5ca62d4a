"""A loopback Telegram: what people do there, delivered as Telegram delivers it."""

import re
from itertools import count

from tests.fakes.platform import Said
from tests.fakes.reading import units
from tests.fakes.telegram_methods import BOT, BotApi, Chat

HANDLE = f"@{BOT['username']}"
ANONYMOUS_ADMIN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
ENTITY = re.compile(r"(?<!\S)(?P<bot_command>/\w+(@\w+)?)|(?<!\w)(?P<mention>@\w{5,32})", re.A)


class FakeTelegram(BotApi):
    """Channels start as basic groups; `migrate` and `topic` make supergroups of them."""

    def __init__(self):
        super().__init__()
        self._people = {}
        self._groups = {}
        self._delivered = {}  # The updates behind each `Said`.
        self._ids = count(1)

    def person_id(self, person):
        return f"telegram:{self._user(person)['id']}"

    def dm_id(self, person):
        return self.person_id(person)

    def channel_id(self, channel):
        return self._group(channel).id

    async def dm(self, person, text, *, file=None, bot=False):
        return self.write(person, self.dm_id(person), text, file=file, bot=bot)

    async def mention(self, person, channel, text, *, file=None, bot=False):
        return self.write(person, self.channel_id(channel), f"{HANDLE} {text}", file=file, bot=bot)

    async def chatter(self, person, channel, text):
        return self.write(person, self.channel_id(channel), text)

    async def reply(self, person, to, text, *, mention=False, file=None, bot=False):
        chat, quoted = self.chat(to.chat), self.wire[to]
        topic = quoted["message_thread_id"] if quoted.get("is_topic_message") else None
        # Posts stay behind when a group moves, so their readers fall back on a mention.
        text = f"{HANDLE} {text}" if mention or chat.moved_to else text
        replied = None if chat.private or chat.moved_to else to
        where = (chat.moved_to or chat).id
        said = self.write(person, where, text, file=file, bot=bot, replied=replied, topic=topic)
        said.root = to.root
        return said

    async def command(self, person, channel, name, **options):
        name = name.lower().replace("-", "_") + (HANDLE if channel else "")
        words = [f"/{name}", *(f'{key}="{value}"' for key, value in options.items())]
        chat = self.channel_id(channel) if channel else self.dm_id(person)
        self.write(person, chat, " ".join(words))

    async def click(self, person, post, label, *, token=None):
        message = self.wire[post]
        if token is None:
            keys = (key for row in message["reply_markup"]["inline_keyboard"] for key in row)
            token = next(key["callback_data"] for key in keys if key["text"] == label)
        query = {"id": f"query{next(self._ids)}", "from": self._user(person), "data": token}
        self.unanswered[query["id"]] = person
        self.push(callback_query=query | {"message": dict(message), "chat_instance": post.chat})

    async def edit(self, said, text):
        message = self.wire[said]
        edited = {key: message[key] for key in message if key != "entities"}
        self.push(edited_message=edited | _build_text(text) | {"edit_date": message["date"] + 1})

    async def redeliver(self, said):
        for update in self._delivered[said]:
            self.push(message=update["message"])

    def write(
        self, person, chat, text, /, *, file=None, bot=False, replied=None, topic=None, **extra
    ):
        """Send a message with any `extra` fields, splitting a long text as clients do."""
        chat, author = self.chat(chat), self._user(person) | {"is_bot": bot}
        first = None
        for piece in _split_text(text.strip()):
            message = self.compose(chat, author, replied, topic)
            message |= (
                self._build_document(piece, *file) if file else _build_text(piece) if piece else {}
            )
            message |= extra
            said = Said(str(chat.last_id), person, chat.id, text, None)
            first = first or said
            said.root = replied.root if replied else first
            chat.messages[chat.last_id], self.wire[said] = said, message
            updates = self._delivered.setdefault(first, [])
            to_bot = piece.startswith("/") or (replied and self.wire[replied]["from"] is BOT)
            if chat.private or to_bot or not self.privacy:
                updates.append(self.push(message=message))
        return first

    def write_anonymously(self, chat, text, **fields):
        """Send a message as an anonymous admin, which has a placeholder bot as its author."""
        sender = {"from": ANONYMOUS_ADMIN, "sender_chat": self.chat(chat).wire}
        return self.write("owner", chat, text, **sender, **fields)

    def migrate(self, channel):
        """Upgrade a group and return its new id. As on Telegram, message ids start again."""
        old = self._group(channel)
        id = old.wire["id"] - 10**12
        new = old.moved_to = Chat({"id": id, "type": "supergroup", "title": channel})
        self.chats[id] = self._groups[channel] = new
        owner = self._user("owner")
        self.push(message=self.compose(old, owner) | {"migrate_to_chat_id": id})
        self.push(message=self.compose(new, owner) | {"migrate_from_chat_id": old.wire["id"]})
        return new.id

    def topic(self, chat):
        """Open a topic in a supergroup or a DM, and return its id for `write`."""
        chat = self.chat(chat)
        assert chat.wire["type"] != "group", "Basic groups have no topics: migrate first."
        chat.last_id += 1
        chat.topics.add(chat.last_id)
        return chat.last_id

    def _user(self, person):
        if person not in self._people:
            id = 100_000_000 + next(self._ids)
            self._people[person] = {"id": id, "is_bot": False, "first_name": person.title()}
            self.chats[id] = Chat({"id": id, "type": "private", "first_name": person.title()})
            self.names[str(id)] = person
        if person in self.locales:
            self._people[person]["language_code"] = self.locales[person].lower()
        return self._people[person]

    def _group(self, channel):
        if channel not in self._groups:
            id = -4_000_000_000 - next(self._ids)
            group = Chat({"id": id, "type": "group", "title": channel})
            self.chats[id] = self._groups[channel] = group
        return self._groups[channel]

    def _build_document(self, caption, name, mime_type, data):
        id = f"file{len(self.files)}"
        self.files[id] = data
        document = {"file_id": id, "file_unique_id": id, "file_size": len(data)}
        fields = {"document": document | {"file_name": name, "mime_type": mime_type}}
        return fields | (_build_text(caption, "caption", "caption_entities") if caption else {})


def _build_text(text, text_key="text", entities_key="entities"):
    entities = [
        {"type": match.lastgroup, "offset": units(text[: match.start()]), "length": len(match[0])}
        for match in ENTITY.finditer(text)
    ]
    return {text_key: text, entities_key: entities} if entities else {text_key: text}


def _split_text(text):
    while units(text) > 4096:
        piece = text.encode("utf-16-le")[:8192].decode("utf-16-le", "ignore")
        yield piece
        text = text[len(piece) :]
    yield text
