"""The shared suites' platform interface on a real Synapse.

Posts are read back from Synapse by a member of the room, so `shown` is what people really get.
"""

import asyncio
import html
import json
import re
import shlex
import uuid
from dataclasses import dataclass, field
from urllib.parse import urlencode

from nio.crypto import attachments

from hellig_matrix.client import build_path
from tests.fakes.platform import FakePlatform, Said, Shown
from tests.matrix.proxy import Proxy
from tests.matrix.synapse import SERVER_NAME
from tests.matrix.users import User

KEYCAPS = [f"{digit}\ufe0f\u20e3" for digit in range(1, 10)] + ["🔟"]
ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}

_LEGEND = re.compile(rf"\n\n(?={KEYCAPS[0]} )")
_PILL = re.compile(r'<a href="https://matrix\.to/#/[^"]+">')


def _number_items(match):
    items = enumerate(re.findall(r"<li>(.*?)</li>", match[2]), int(match[1]))
    return "<p>" + "<br>".join(f"{number}. {item}" for number, item in items) + "</p>"


@dataclass
class Room:
    id: str
    reader: User
    is_encrypted: bool
    is_direct: bool
    members: set[str] = field(default_factory=set)
    cursor: dict = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SynapsePlatform(FakePlatform):
    name = "matrix"

    def __init__(self, synapse, *, invites_to_dms=False):
        """Unless `invites_to_dms`, the bot's account is joined to each room from outside."""
        super().__init__()
        self.synapse, self._invites_to_dms = synapse, invites_to_dms
        self.proxy = Proxy(synapse.url, self)
        self.rooms: dict[str, Room] = {}
        self.encrypted_channels: set[str] = set()
        self._suffix = uuid.uuid4().hex[:6]  # One Synapse serves many tests.
        self._users: dict[str, User] = {}
        self._room_ids: dict[str, str] = {}
        self._messages: dict[str, Said | Shown] = {}
        self._labels: dict[Shown, list[str]] = {}
        self._since_before: dict[Said, str] = {}
        self._reaction_ids: dict[tuple[str, Shown, str], str] = {}

    async def start(self):
        self.bot = self.get_user("hellig")
        await self.proxy.start()

    async def stop(self):
        await self.proxy.stop()
        for user in self._users.values():
            await user.close()

    @property
    def env(self):
        return {"MATRIX_BOT_TOKEN": self.bot.token, "MATRIX_HOMESERVER_URL": self.proxy.url}

    @property
    def connections(self):
        return len(self.proxy.polls)

    async def wait_for_delivery(self):
        """Return once the bot has processed all that people have sent."""
        event_ids = [id for user in self._users.values() for id in user.sent_event_ids[-1:]]
        await self.until(lambda: all(map(self.proxy.has_delivered, ["", *event_ids])), 60)

    def get_user(self, person):
        if person not in self._users:
            localpart = f"{person}.{self._suffix}"
            self._users[person] = User.register(self.synapse, localpart, person.title())
        return self._users[person]

    def person_id(self, person):
        if person != "zed":  # `World` gives it a role, but here it never writes.
            self.get_user(person)
        return f"matrix:@{person}.{self._suffix}:{SERVER_NAME}"

    def dm_id(self, person):
        if (key := f"@{person}") not in self._room_ids:
            invitation = {"invite": [self.bot.id], "is_direct": True, "preset": "private_chat"}
            options = invitation if self._invites_to_dms else {}
            room = self.create_room(person, is_encrypted=True, **options)
            self._room_ids[key], room.is_direct = room.id, True
            if not self._invites_to_dms:
                dms = {
                    f"{self.get_user(k[1:]).id}": [id]
                    for k, id in self._room_ids.items()
                    if k[0] == "@"
                }
                self.bot.request("PUT", "user", self.bot.id, "account_data", "m.direct", **dms)
        return f"matrix:{self._room_ids[key]}"

    def channel_id(self, channel):
        if channel not in self._room_ids:
            is_encrypted = channel in self.encrypted_channels
            room = self.create_room("ada", name=channel, is_encrypted=is_encrypted)
            self._room_ids[channel] = room.id
        return f"matrix:{self._room_ids[channel]}"

    def create_room(self, person, *, is_encrypted=False, **options):
        """Create a room. The bot's account joins it, unless `options` has `invite`."""
        user = self.get_user(person)
        if is_encrypted:
            user.publish_keys()
        body = {"preset": "public_chat", "initial_state": [ENCRYPTION] * is_encrypted} | options
        room_id = user.request("POST", "createRoom", **body)["room_id"]
        if "invite" not in options:
            self.bot.request("POST", "rooms", room_id, "join")
        self.rooms[room_id] = Room(room_id, user, is_encrypted, False, {person})
        return self.rooms[room_id]

    def join_room(self, person, room):
        if person not in room.members:
            room.members.add(person)
            if room.is_encrypted:
                self.get_user(person).publish_keys()
            self.get_user(person).request("POST", "rooms", room.id, "join")

    def get_room(self, chat):
        return self.rooms[chat.removeprefix("matrix:")]

    async def write(
        self, person, room, text, *, root=None, mention=False, file=None, bot=False, extra=None
    ):
        """Send a message as Element does. `extra` overrides fields of its content."""
        self.join_room(person, room)
        user = self.get_user(person)
        content = {"msgtype": "m.notice" if bot else "m.text", "body": text, "m.mentions": {}}
        if mention:
            pill = f'<a href="https://matrix.to/#/{self.bot.id}">Hellig</a>'
            content |= {
                "body": f"Hellig: {text}",
                "format": "org.matrix.custom.html",
                "formatted_body": f"{pill}: {html.escape(text)}",
                "m.mentions": {"user_ids": [self.bot.id]},
            }
        if file:
            content |= self._upload_file(user, room, *file) | {"body": content["body"] or file[0]}
        if root:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": root.id}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": root.id, **fallback}
        since = self.proxy.since
        async with room.lock:  # So that a post's root is known by the time that it is read.
            event_id = await user.send(
                room.id, content | (extra or {}), is_encrypted=room.is_encrypted
            )
            said = self._messages[event_id] = Said(
                event_id, person, f"matrix:{room.id}", text, root
            )
        said.root, self._since_before[said] = root or said, since
        return said

    def _upload_file(self, user, room, name, media_type, data):
        content = {
            "msgtype": "m.file",
            "filename": name,
            "info": {"mimetype": media_type, "size": len(data)},
        }
        data, keys = attachments.encrypt_attachment(data) if room.is_encrypted else (data, None)
        url = self.synapse.request(user.token, "POST", "/media/v3/upload", data)["content_uri"]
        return content | ({"file": keys | {"url": url}} if keys else {"url": url})

    async def dm(self, person, text, **options):
        return await self.write(person, self.get_room(self.dm_id(person)), text, **options)

    async def chatter(self, person, channel, text, **options):
        return await self.write(person, self.get_room(self.channel_id(channel)), text, **options)

    async def mention(self, person, channel, text, **options):
        return await self.chatter(person, channel, text, mention=True, **options)

    async def reply(self, person, to, text, **options):
        room = self.get_room(to.chat)
        return await self.write(
            person, room, text, root=None if room.is_direct else to.root, **options
        )

    async def command(self, person, channel, name, **options):
        text = " ".join([f"!{name}", *(f"{key}={shlex.quote(v)}" for key, v in options.items())])
        await (self.chatter(person, channel, text) if channel else self.dm(person, text))

    async def click(self, person, post, label, *, token=None):
        assert token is None, "A reaction carries no token."
        await self.react(person, post, KEYCAPS[self._labels[post].index(label)])

    async def react(self, person, post, key):
        """React, after taking back the same reaction if there is one."""
        room, user = self.get_room(post.chat), self.get_user(person)
        self.join_room(person, room)
        if earlier_id := self._reaction_ids.get((person, post, key)):
            user.request("PUT", "rooms", room.id, "redact", earlier_id, uuid.uuid4().hex)
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": post.id, "key": key}}
        self._reaction_ids[person, post, key] = await user.send(
            room.id, content, event_type="m.reaction"
        )

    async def edit(self, said, text):
        relation = {"rel_type": "m.replace", "event_id": said.id}
        extra = {"m.new_content": {"msgtype": "m.text", "body": text}, "m.relates_to": relation}
        await self.write(said.person, self.get_room(said.chat), f"* {text}", extra=extra)

    async def redeliver(self, said):
        self.proxy.rewind(self._since_before[said])

    def fail_sends(self, *faults):
        self.proxy.faults.extend(faults)

    def kick(self, chat):
        """Take away the bot's power to post. It stays in the room, so it still gets messages."""
        room = self.get_room(chat)
        path = ("rooms", room.id, "state", "m.room.power_levels", "")
        room.reader.request(
            "PUT", *path, **room.reader.request("GET", *path) | {"events_default": 50}
        )

    async def drop_connections(self):
        self.proxy.end_polls(502)

    def go_silent(self):
        raise NotImplementedError("Only the suites for WebSocket platforms use this.")

    async def read_posts(self, room_id):
        """Bring `shown` up to date with the bot's events in a room, even if the bot hangs up."""
        await asyncio.shield(self._read_posts(room_id))

    async def _read_posts(self, room_id):
        if not (room := self.rooms.get(room_id)):
            return
        own_messages = {"senders": [self.bot.id], "types": ["m.room.message", "m.room.encrypted"]}
        new_posts = []
        async with room.lock:
            query = {"dir": "f", "limit": 1000, "filter": json.dumps(own_messages), **room.cursor}
            path = f"{build_path('rooms', room_id, 'messages')}?{urlencode(query)}"
            page = await asyncio.to_thread(self.synapse.request, room.reader.token, "GET", path)
            for event in page["chunk"]:
                assert (event["type"] == "m.room.encrypted") == room.is_encrypted, event
                content = (
                    await room.reader.decrypt(room_id, event)
                    if room.is_encrypted
                    else event["content"]
                )
                new_posts += self._record_event(room, event["event_id"], content)
                room.cursor = {"from": page["end"]}
        self.changed()
        for post in new_posts if self.on_post else ():
            await self.on_post(post)

    def _record_event(self, room, event_id, content):
        """Return the new post, in a list, unless the event is an edit."""
        relation = content.get("m.relates_to", {})
        if relation.get("rel_type") == "m.replace":
            self._show_content(self._messages[relation["event_id"]], content["m.new_content"])
            return []
        post = self._messages[event_id] = Shown(event_id, f"matrix:{room.id}", "", None, content)
        post.root = self._messages[relation["event_id"]] if relation else post
        self._show_content(post, content)
        self._labels[post] = post.buttons
        user_ids = content["m.mentions"].get("user_ids", ())
        post.notified = {user_id[1:].partition(".")[0] for user_id in user_ids}
        post.notified |= {"everyone"} if content["m.mentions"].get("room") else set()
        if "filename" in content:
            post.files = {content["filename"]: self._download_file(room, content)}
        self.shown.append(post)
        return [post]

    def _show_content(self, post, content):
        text = "" if content["body"] == content.get("filename") else content["body"]
        if formatted := content.get("formatted_body"):
            formatted = re.sub(r'<ol start="(\d+)">(.*?)</ol>', _number_items, formatted)
            formatted = _PILL.sub("@", formatted).replace("<br>", "\n").replace("</li><li>", "\n")
            formatted = re.sub(r"</(p|pre|h\d|[ou]l)>(?=<[^/])", "\n\n", formatted)
            text = html.unescape(re.sub(r"<[^>]+>", "", formatted))
        post.text, *legend = _LEGEND.split(text)
        post.buttons = [line.partition(" ")[2] for lines in legend for line in lines.split("\n")]
        post.raw = content
        post.versions.append(post.text)

    def _download_file(self, room, content):
        source = content["file"] if room.is_encrypted else content
        path = f"/client/v1/media/download/{source['url'].removeprefix('mxc://')}"
        data = self.synapse.request(room.reader.token, "GET", path)
        if not room.is_encrypted:
            return data
        return attachments.decrypt_attachment(
            data, source["key"]["k"], source["hashes"]["sha256"], source["iv"]
        )
