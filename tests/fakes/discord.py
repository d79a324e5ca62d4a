"""A loopback Discord with one server, which unmodified discord.py can connect to."""

import base64
import re
import secrets
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes import discord_modals
from tests.fakes.discord_api import (
    DM,
    FORUM,
    PRIVATE_THREAD,
    PUBLIC_THREAD,
    REQUIRE_TAG,
    Api,
    buttons_of,
)
from tests.fakes.discord_gateway import Gateway
from tests.fakes.platform import FakePlatform, Said, Shown

EPOCH_MS = 1420070400000
LONG_AGO = "2024-01-01T00:00:00+00:00"
MEMBER = {"roles": [], "joined_at": LONG_AGO, "deaf": False, "mute": False, "flags": 0}
PERMISSION_BITS = {
    "View Channels": 1 << 10,
    "Send Messages": 1 << 11,
    "Attach Files": 1 << 15,
    "Read Message History": 1 << 16,
    "Create Public Threads": 1 << 35,
    "Send Messages in Threads": 1 << 38,
}
DM_PERMISSIONS = "442368"  # Embed Links, Attach Files, Mention Everyone, Use External Emojis.


@dataclass
class Interaction:
    person: str
    is_command: bool
    event: dict
    made: float = field(default_factory=time.monotonic)
    answered: bool = False
    is_replayed: bool = False


class FakeDiscord(FakePlatform):
    name = "discord"

    def __init__(self):
        super().__init__()
        self.content_intent = True
        self.shards = 1
        self.denied = set()  # Permissions by name, such as "Create Public Threads".
        self.permissions = "309237746688"
        self.receipts = []  # (person, text): the private answers to slash commands.
        self.notice_buttons = {}  # By person: their latest notice's buttons, and its interaction.
        self.kicked = set()
        self.users, self.channels, self.messages, self.files = {}, {}, {}, {}
        self.timelines = defaultdict(list)
        self.api, self.gateway = Api(self), Gateway(self)
        self._named, self._views, self._tokens, self._unannounced = {}, {}, {}, []
        self._last_id = 0
        self.guild, self.bot_role = self._new_id(), self._new_id()
        self.bot = self._user("hellig", bot=True)
        head = base64.b64encode(self.bot["id"].encode()).decode().rstrip("=")
        self.token = f"{head}.{secrets.token_urlsafe(4)}.{secrets.token_urlsafe(28)}"

    async def start(self):
        app = web.Application(client_max_size=25 << 20)
        app.add_routes(self.api.routes())
        app.add_routes([web.get("/gateway", self.gateway.serve), web.get("/cdn/{id}", self._file)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self._host = f"127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        self.gateway.disconnect(resumable=False)
        await self._runner.cleanup()

    @property
    def env(self):
        return {
            "DISCORD_BOT_TOKEN": self.token,
            "DISCORD_API_URL": f"http://{self._host}/api/v10",
            "DISCORD_GATEWAY_URL": f"ws://{self._host}/gateway",
        }

    @property
    def connections(self):
        sessions = self.gateway.sessions.values()
        return sum(bool(s.connection and not s.connection.silent) for s in sessions)

    def person_id(self, person):
        return f"discord:{self._user(person)['id']}"

    def dm_id(self, person):
        return self.chat_of(self.dm_channel(person))

    def channel_id(self, channel):
        return self.chat_of(self._channel(channel))

    # What people do.

    async def dm(self, person, text, *, file=None, bot=False):
        return await self.write(person, self.dm_channel(person), text, file=file, bot=bot)

    async def mention(self, person, channel, text, *, file=None, bot=False):
        channel = self._channel(channel)
        return await self.write(person, channel, text, mention=True, file=file, bot=bot)

    async def chatter(self, person, channel, text):
        return await self.write(person, self._channel(channel), text)

    async def reply(self, person, to, text, *, mention=False, file=None, bot=False):
        channel = self.channels.get(to.root.id) or self._where(to)
        quoting = to if channel["type"] == 0 else None
        return await self.write(
            person, channel, text, mention=mention, file=file, bot=bot, quoting=quoting
        )

    async def write(
        self, person, channel, text, *, mention=False, file=None, bot=False, quoting=None, **fields
    ):
        """Write in any channel, given as its payload. `quoting` makes it a Discord reply.

        `fields` replace those of the message payload.
        """
        content, files = text.strip(), [file] if file else []
        if len(content) > 4000:  # Even with Nitro, the app offers to send it as a file.
            files.append(("message.txt", "text/plain; charset=utf-8", text.encode()))
            content = ""
        if mention:
            content = f"<@{self.bot['id']}> {content}".strip()
        author = self._user(f"{person}-bot", bot=True) if bot else self._user(person)
        message = self._record(channel, author, content, files, quoting and quoting.id)
        message |= fields
        said = Said(message["id"], person, self.chat_of(channel), text, None)
        self._place(said, channel, quoting and quoting.id)
        await self.deliver(message)
        return said

    async def command(self, person, channel, name, **options):
        """`channel` may also be the id of a thread."""
        where = self.dm_channel(person) if channel is None else self.channels.get(channel)
        where = where or self._channel(channel)
        given = [{"type": 3, "name": key, "value": value} for key, value in options.items()]
        data = {"id": self._new_id(), "type": 1, "name": name, "options": given}
        await self._interact(person, where, {"type": 2, "data": data})

    async def click(self, person, post, label, *, token=None):
        data = {"component_type": 2, "custom_id": token or self._tokens[post.id, label]}
        event = {"type": 3, "data": data, "message": self.messages[post.id]}
        await self._interact(person, self._where(post), event)

    async def click_notice(self, person, label):
        """Press a button on the person's latest ephemeral message."""
        buttons, origin = self.notice_buttons[person]
        event = {"type": 3, "data": {"component_type": 2, "custom_id": buttons[label]}}
        await self._interact(person, origin["channel"], event | {"message": {"flags": 64}})

    async def submit(self, modal, values, *, person=None):
        """Fill in a modal by label, and submit it. `person` forges its sender."""
        modal.enter_values(values)
        modal.is_open, data = False, discord_modals.build_data(modal, self._attach)
        event = {"type": 5, "data": data, "message": modal.origin["message"]}
        await self._interact(person or modal.person, modal.origin["channel"], event)

    async def edit(self, said, text):
        self.messages[said.id] |= {"content": text, "edited_timestamp": LONG_AGO}
        await self.deliver(self.messages[said.id], "MESSAGE_UPDATE")

    async def redeliver(self, said):
        await self.deliver(self.messages[said.id])

    def delete(self, id):
        message = self.messages.pop(id)
        self.timelines[message["channel_id"]].remove(int(id))
        if isinstance(self._views[id], Shown):
            self.shown.remove(self._views[id])

    async def add_thread(self, parent, name, *, id=None, private=False, announce=True):
        thread = {
            "id": id or self._new_id(),
            "type": PRIVATE_THREAD if private else PUBLIC_THREAD,
            "guild_id": self.guild,
            "parent_id": parent.removeprefix("discord:"),
            "owner_id": self.bot["id"],
            "name": name,
            "message_count": 0,
            "member_count": 1,
            "thread_metadata": {
                "archived": not announce,
                "auto_archive_duration": 1440,
                "archive_timestamp": LONG_AGO,
            },
        }
        self.channels[thread["id"]] = thread
        if announce:
            await self.gateway.dispatch("THREAD_CREATE", thread, self.guild)
        return thread

    def add_forum(self, name, *, requires_tag=False):
        forum = self._channel(name)
        tags = [
            {"id": self._new_id(), "name": tag, "moderated": tag == "staff"}
            for tag in ("staff", "general")
        ]
        forum |= {"type": FORUM, "available_tags": tags, "flags": REQUIRE_TAG * requires_tag}
        return forum

    # What goes wrong.

    def fail_sends(self, *faults):
        self.api.faults.extend(faults)

    def kick(self, chat):
        self.kicked.add(chat)

    async def drop_connections(self):
        self.gateway.disconnect(resumable=False)

    def go_silent(self):
        for connection in self.gateway.connections:
            connection.silent = True

    # The state that the API and the gateway share.

    def chat_of(self, channel):
        return f"discord:{channel['parent_id' if channel['type'] == PUBLIC_THREAD else 'id']}"

    def dm_channel(self, person):
        if ("dm", person) not in self._named:
            channel = {"id": self._new_id(), "type": DM, "recipients": [self._user(person)]}
            self._named["dm", person] = self.channels[channel["id"]] = channel
        return self._named["dm", person]

    def guild_payload(self):
        """Threads are left out, as archived ones are on Discord."""
        role = {"permissions": self.permissions, "position": 0, "color": 0, "colors": {}}
        return {
            "id": self.guild,
            "name": "Acme",
            "member_count": 1,
            "members": [{**MEMBER, "user": self.bot}],
            "channels": [made for (kind, _), made in self._named.items() if kind == "channel"],
            "threads": [],
            "roles": [
                {**role, "id": self.guild, "name": "@everyone"},
                {**role, "id": self.bot_role, "name": "Hellig", "tags": {"bot_id": self.bot["id"]}},
                {**role, "id": "42", "name": "oncall"},
            ],
        }

    async def deliver(self, message, event="MESSAGE_CREATE"):
        while self._unannounced:
            await self.gateway.dispatch("CHANNEL_CREATE", self._unannounced.pop(), self.guild)
        if guild := self.channels[message["channel_id"]].get("guild_id"):
            message = {**message, "guild_id": guild, "member": MEMBER}
        await self.gateway.dispatch(event, message, guild, lambda: self.redacted(message))

    def redacted(self, message):
        """Show a message as a bot without the content intent sees it."""
        in_dm = self.channels[message["channel_id"]]["type"] == DM
        if in_dm or self.bot in (message["author"], *message["mentions"]):
            return message
        return {**message, "content": "", "attachments": [], "embeds": [], "poll": None}

    def record_post(self, channel, body, files, reading):
        quoting = (body.get("message_reference") or {}).get("message_id")
        quoting = str(quoting) if str(quoting) in self.messages else None
        message = self._record(channel, self.bot, "", [], quoting)
        shown = Shown(message["id"], self.chat_of(channel), "", None, body)
        shown.notified = {self._name(who) for who in reading.notified}
        if quoting and body.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
            shown.notified.add(self.messages[quoting]["author"]["username"])
        self._place(shown, channel, quoting)
        self.record_edit(message, body, files, reading)
        self.shown.append(shown)
        return message, shown

    def record_edit(self, message, body, files, reading):
        shown = self._views[message["id"]]
        message |= {key: body[key] for key in ("components", "flags") if key in body}
        message["content"] = (body.get("content") or "").strip()
        if files:
            shown.files = files
            message["attachments"] = [
                self._attach(name, None, data) for name, data in files.items()
            ]
        shown.raw, shown.text = body, reading.text
        for id in re.findall(r"<@(\d+)>", message["content"]):
            shown.text = shown.text.replace(f"@{id}", f"@{self._name(id)}")
        shown.versions.append(shown.text)
        shown.buttons = [button["label"] for button in buttons_of(message)]
        self._tokens |= {(shown.id, b["label"]): b["custom_id"] for b in buttons_of(message)}

    def _name(self, id):
        return self.users[id]["username"] if id in self.users else id

    def _new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - EPOCH_MS) << 22)
        return str(self._last_id)

    def _user(self, name, bot=False):
        if ("user", name) not in self._named:
            user = {"id": self._new_id(), "username": name, "global_name": name.title()}
            user |= {"discriminator": "0", "avatar": None, **({"bot": True} if bot else {})}
            self._named["user", name] = self.users[user["id"]] = user
        return self._named["user", name]

    def _channel(self, name):
        if ("channel", name) not in self._named:
            channel = {"id": self._new_id(), "type": 0, "name": name, "guild_id": self.guild}
            channel |= {"position": 0, "parent_id": None, "permission_overwrites": []}
            self._named["channel", name] = self.channels[channel["id"]] = channel
            self._unannounced.append(channel)
        return self._named["channel", name]

    def _where(self, view):
        return self.channels[self.messages[view.id]["channel_id"]]

    def _place(self, view, channel, quoting):
        self._views[view.id] = view
        if "thread_metadata" in channel:
            channel["thread_metadata"]["archived"] = False
            view.root = self._views.setdefault(channel["id"], view)
        else:
            view.root = self._views[quoting].root if quoting else view

    def _attach(self, name, type, data):
        id, signature = self._new_id(), secrets.token_hex(4)
        self.files[id] = signature, data
        url = f"http://{self._host}/cdn/{id}?hm={signature}"
        file = {"id": id, "filename": name, "size": len(data), "url": url, "proxy_url": url}
        return file | ({"content_type": type} if type else {})

    async def _file(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token was sent to the file host")
        signature, data = self.files[request.match_info["id"]]
        return web.Response(body=data, status=200 if request.query["hm"] == signature else 404)

    def _record(self, channel, author, content, files, quoting):
        mentioned = dict.fromkeys(re.findall(r"<@!?(\d+)>", content))
        parent = self.channels.get(channel.get("parent_id"), {})
        # The first message of a forum post has the id of its thread.
        is_starter = parent.get("type") == FORUM and not self.timelines[channel["id"]]
        message = {
            "id": channel["id"] if is_starter else self._new_id(),
            "type": 19 if quoting else 0,
            "channel_id": channel["id"],
            "author": author,
            "content": content,
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
            "mention_everyone": False,
            "mentions": [self.users[id] for id in mentioned if id in self.users],
            "mention_roles": re.findall(r"<@&(\d+)>", content),
            "attachments": [self._attach(*file) for file in files],
            "embeds": [],
            "components": [],
            "flags": 0,
        }
        if quoting:
            quoted = self.messages[quoting]
            message["message_reference"] = {"message_id": quoting, "channel_id": channel["id"]}
            message["referenced_message"] = {**quoted, "referenced_message": None}
            message["mentions"].append(quoted["author"])
        self.messages[message["id"]] = message
        self.timelines[channel["id"]].append(int(message["id"]))
        return message

    async def _interact(self, person, channel, event):
        token, user, guild = secrets.token_urlsafe(24), self._user(person), channel.get("guild_id")
        self.api.interactions[token] = Interaction(person, event["type"] == 2, event)
        event |= {"id": self._new_id(), "application_id": self.bot["id"], "token": token}
        event["attachment_size_limit"] = 10 * 2**20
        event |= {"version": 1, "channel_id": channel["id"], "channel": channel}
        event |= (
            {"guild_id": guild, "member": {**MEMBER, "user": user}} if guild else {"user": user}
        )
        denied = sum(PERMISSION_BITS.get(name, 0) for name in self.denied)
        granted = str(int(self.permissions) & ~denied) if guild else DM_PERMISSIONS
        event["locale"] = self.locales.get(person, "en-US")
        event |= {"app_permissions": granted, "context": 0 if guild else 1}
        await self.gateway.dispatch("INTERACTION_CREATE", event, guild)
