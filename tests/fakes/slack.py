"""A loopback Slack workspace that the unmodified SDK connects to."""

import itertools
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from html import escape

from aiohttp import web

from tests.fakes import slack_views
from tests.fakes.platform import FakePlatform, Said, Shown
from tests.fakes.slack_api import APP_TOKEN, BOT, BOT_TOKEN, TEAM, WebApi
from tests.fakes.slack_events import SIGNING_SECRET, Events
from tests.fakes.slack_rules import SCOPES

LINKED = re.compile(
    r"(?P<url>https?://[^\s<>|]*[^\s<>|.,!?)])"
    r"|\b(?P<email>[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+)"
    r"|\b(?P<domain>(?:[a-z0-9-]{1,63}\.){1,5}(?:com|org|net|io))\b"
    r"|(?<!\w)@(?P<everyone>here|channel|everyone)\b"
    r"|[&<>]"
)
SLACKS_OWN = {"help", "status", "cancel", "reset", "whoami", "plan", "remind"}


@dataclass(eq=False)
class Stored:
    """A message in history."""

    chat: str
    ts: str
    event: dict
    root: Stored | None
    view: Said | Shown | None = None
    replies: list[Stored] = field(default_factory=list)
    actions: dict[str, dict] = field(default_factory=dict)  # Every button it has had, by label.


def wrap(text):
    """Escape and link what a person typed, as Slack does."""

    def link(found):
        text = escape(found[0], quote=False)
        return {
            "url": f"<{text}>",
            "email": f"<mailto:{text}|{text}>",
            "domain": f"<http://{text}|{text}>",
            "everyone": f"<!{text[1:]}>",
        }.get(found.lastgroup, text)

    return LINKED.sub(link, text)


class FakeSlack(FakePlatform):
    """With `http`, the bot gets a signing secret; set `request_url` once it is listening."""

    name = "slack"

    def __init__(self, http=False):
        super().__init__()
        self.http = http
        self.request_url = ""
        # Seconds before each retry of an unacknowledged event. The first is Slack's ack deadline.
        self.retry_delays = (3, 60, 300)
        self.scopes = set(SCOPES)
        self.page_size = 1000
        self.clock_offset = 0  # Seconds by which message timestamps are ahead of the bot's clock.
        self.outsiders: set[str] = set()  # People from another organisation, by Slack Connect.
        self.user_fields: dict[str, dict] = {}  # Extra `users.info` fields, by name.
        self.busy: set[tuple[str, str]] = set()  # Threads that show a status now.
        self.trigger_seconds = 3
        self.triggers: dict[str, tuple[str | None, float]] = {}  # The person is None once used.
        self.faults = defaultdict(deque)
        self.kicked: set[str] = set()
        self.people: dict[str, str] = {}  # Names by id.
        self.channels: dict[str, str] = {}
        self.chats: dict[str, list[Stored]] = {}  # Top-level messages.
        self.messages: dict[tuple[str, str], Stored] = {}
        self.files: dict[str, tuple[dict, bytes]] = {}
        self.events = Events(self)
        self._ids: dict[tuple[str, str], str] = {}
        self._serial = itertools.count(1)
        self._last_micros = 0

    def create_api(self):
        return WebApi(self)

    async def start(self):
        api = self.create_api()
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/api/{method}", api.serve)
        app.router.add_get("/link", self.events.serve)
        app.router.add_post("/upload/{id}", api.upload)
        app.router.add_get("/files/{id}", api.download)
        app.router.add_post("/respond/{user}", self._respond)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self.drop_connections()
        await self._runner.cleanup()
        await self.events.close()

    @property
    def env(self):
        events = {"SLACK_SIGNING_SECRET": SIGNING_SECRET} if self.http else {}
        return {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_API_URL": f"{self.url}/api/"} | (
            events or {"SLACK_APP_TOKEN": APP_TOKEN}
        )

    @property
    def connections(self):
        return bool(self.request_url) + sum(not each.silent for each in self.events.sockets)

    def person_id(self, person):
        self.people[id := self._id("U", person)] = person
        return f"slack:{id}"

    def dm_id(self, person):
        self.chats.setdefault(id := self._id("D", person), [])
        return f"slack:{id}"

    def channel_id(self, channel):
        self.chats.setdefault(id := self._id("C", channel), [])
        self.channels[id] = channel
        return f"slack:{id}"

    async def dm(self, person, text, *, file=None, bot=False):
        return await self.write(person, self.dm_id(person), text, file=file, bot=bot)

    async def mention(self, person, channel, text, *, file=None, bot=False):
        chat = self.channel_id(channel)
        return await self.write(person, chat, text, mention=True, file=file, bot=bot)

    async def chatter(self, person, channel, text):
        return await self.write(person, self.channel_id(channel), text)

    async def reply(self, person, to, text, *, mention=False, file=None, bot=False):
        flat = to.chat.startswith("slack:D") and to.root is to
        thread = None if flat else to.root.id
        return await self.write(
            person, to.chat, text, thread=thread, mention=mention, file=file, bot=bot
        )

    async def write(
        self, person, chat, typed, *, thread=None, mention=False, file=None, bot=False, **fields
    ):
        """Write anywhere. `fields` go into the event as they are."""
        event = {"user": self.person_id(person)[6:], "team": self.get_team(person)}
        event["text"] = f"<@{BOT}> {wrap(typed)}".rstrip() if mention else wrap(typed)
        if file:
            event |= {"subtype": "file_share", "files": [self.host(*file)]}
        if bot:
            event["bot_id"] = "BOTHER"
        stored = self.store(chat[6:], event, thread)
        event |= fields
        if event.get("subtype") in ("file_share", "thread_broadcast"):
            del event["team"]
        said = stored.view = Said(stored.ts, person, chat, typed, None)
        said.root = (stored.root or stored).view
        await self.announce(stored)
        return said

    async def command(self, person, channel, name, **options):
        words = [f'{key}="{value}"' for key, value in options.items()]
        if name in SLACKS_OWN:
            name, words = "hellig", [name, *words]
        user = self.person_id(person)[6:]
        payload = {
            "command": f"/{name}",
            "text": wrap(" ".join(words)),
            "team_id": TEAM,  # The installation's, whoever the user is.
            "user_id": user,
            "user_name": person,
            "channel_id": (self.channel_id(channel) if channel else self.dm_id(person))[6:],
            "channel_name": channel or "directmessage",
            "trigger_id": f"{next(self._serial)}.trigger",
            "response_url": f"{self.url}/respond/{user}",
        }
        await self.events.deliver("slash_commands", payload)

    async def click(self, person, post, label, *, token=None):
        stored = self.messages[post.chat[6:], post.id]
        action = stored.actions[label]
        if token is not None and "selected_option" in action:
            action = action | {"selected_option": {"value": token}}
        elif token is not None:
            action = action | {"value": token}
        user = self.person_id(person)[6:]
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user, "username": person, "team_id": self.get_team(person)},
            "channel": {"id": stored.chat},
            "container": {"type": "message", "channel_id": stored.chat, "message_ts": post.id},
            "message": dict(stored.event),
            "trigger_id": (trigger_id := f"{next(self._serial)}.trigger"),
            "response_url": f"{self.url}/respond/{user}",
            "actions": [action | {"block_id": "choices", "action_ts": self.next_ts()}],
        }
        self.triggers[trigger_id] = person, time.monotonic()
        await self.events.deliver("interactive", payload)

    async def submit(self, modal, values, *, person=None):
        """Fill in a modal by label, and submit it. `person` forges its sender."""
        modal.enter_values(values)
        person = person or modal.person
        payload = {
            "type": "view_submission",
            "team": {"id": TEAM},
            "user": {"id": self.person_id(person)[6:], "team_id": self.get_team(person)},
            "trigger_id": f"{next(self._serial)}.trigger",
            "view": modal.raw | {"state": {"values": slack_views.build_state(self, modal)}},
        }
        on_response = partial(slack_views.apply_response, self, modal)
        await self.events.deliver("interactive", payload, on_response=on_response)

    async def edit(self, said, text):
        stored = self.messages[said.chat[6:], said.id]
        mention = f"<@{BOT}> " if f"<@{BOT}>" in stored.event["text"] else ""
        edited = {"user": stored.event["user"], "ts": self.next_ts()}
        stored.event |= {"text": mention + wrap(text), "edited": edited}
        await self.announce_edit(stored)
        await self._announce_mention(stored)

    async def redeliver(self, said):
        await self.announce(self.messages[said.chat[6:], said.id], attempts=1)

    def fail_sends(self, *faults):
        self.fail("send", *faults)

    def fail(self, method, *faults):
        """Like `fail_sends`, for any method or kind. Any other string is Slack's error code."""
        self.faults[method].extend(faults)

    def kick(self, chat):
        self.kicked.add(chat.removeprefix("slack:"))

    async def change_channel_id(self, channel):
        """Give `channel` a new id, as sharing a private channel does. Return the old and new id."""
        old_id, new_id = self.channel_id(channel)[6:], f"CNEW{next(self._serial):05}"
        self._ids["C", channel] = new_id
        self.chats[new_id], self.channels[new_id] = self.chats.pop(old_id), channel
        for chat, ts in [key for key in self.messages if key[0] == old_id]:
            stored = self.messages[new_id, ts] = self.messages.pop((chat, ts))
            stored.chat, stored.view.chat = new_id, f"slack:{new_id}"
        event = {"type": "channel_id_changed", "old_channel_id": old_id, "new_channel_id": new_id}
        await self._deliver_event(event | {"event_ts": self.next_ts()})
        return old_id, new_id

    async def drop_connections(self):
        for socket in list(self.events.sockets):
            socket.transport.abort()
            self.events.forget(socket)

    def go_silent(self):
        for socket in self.events.sockets:
            socket.silent = True

    async def refresh_connections(self, reason="refresh_requested"):
        for socket in list(self.events.sockets):
            await self.events.write(socket, {"type": "disconnect", "reason": reason})

    async def retry_now(self):
        """Skip the wait before each unacknowledged event's next retry."""
        await self.events.retry_now()

    def expire_streams(self):
        for post in self.shown:
            if post.streaming:
                self.end_stream(self.messages[post.chat[6:], post.id])

    # The rest serves the Web API.

    def next_ts(self):
        now = int((time.time() + self.clock_offset) * 1e6)
        self._last_micros = max(self._last_micros + 1, now)
        return "{}.{:06}".format(*divmod(self._last_micros, 1_000_000))

    def store(self, chat, event, thread):
        root = self.messages.get((chat, thread))
        root = root and (root.root or root)
        stored = Stored(chat, self.next_ts(), event, root)
        event |= {"type": "message", "ts": stored.ts}
        if root:
            event |= {"thread_ts": root.ts, "parent_user_id": root.event.get("user")}
        (root.replies if root else self.chats[chat]).append(stored)
        self.messages[chat, stored.ts] = stored
        return stored

    def delete(self, stored):
        del self.messages[stored.chat, stored.ts]
        (stored.root.replies if stored.root else self.chats[stored.chat]).remove(stored)
        self.shown.remove(stored.view)

    def end_stream(self, stored):
        stored.view.streaming, stored.event["streaming_state"] = False, "completed"

    def host(self, name, type, data):
        id = f"F{next(self._serial)}"
        file = {"id": id, "name": name, "title": name, "mimetype": type, "size": len(data)}
        self.files[id] = file | {"url_private": f"{self.url}/files/{id}"}, data
        return self.files[id][0]

    async def announce(self, stored, attempts=0):
        await self._emit(stored.chat, stored.event, attempts)
        await self._announce_mention(stored, attempts)

    async def announce_edit(self, stored):
        event = {"type": "message", "subtype": "message_changed", "ts": self.next_ts()}
        await self._emit(stored.chat, event | {"hidden": True, "message": dict(stored.event)})

    async def _announce_mention(self, stored, attempts=0):
        if f"<@{BOT}>" in stored.event["text"] and not stored.chat.startswith("D"):
            event = {name: value for name, value in stored.event.items() if name != "subtype"}
            await self._emit(stored.chat, event | {"type": "app_mention"}, attempts)

    async def _emit(self, chat, event, attempts=0):
        event = event | {"channel": chat, "event_ts": event["ts"]}
        if event["type"] == "message":
            event["channel_type"] = "im" if chat.startswith("D") else "channel"
        if event.get("files") and self.people.get(event["user"]) in self.outsiders:
            stub = {"mode": "file_access", "file_access": "check_file_info"}
            event["files"] = [{"id": file["id"]} | stub for file in event["files"]]
        await self._deliver_event(event, attempts)

    async def _deliver_event(self, event, attempts=0):
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": "AHELLIG",
            "event": event,
            "event_id": f"Ev{next(self._serial):09}",
            "event_time": int(float(event["event_ts"])),
            "authorizations": [{"team_id": TEAM, "user_id": BOT, "is_bot": True}],
        }
        await self.events.deliver("events_api", payload, attempts)

    async def _respond(self, request):
        self.notices.append(
            (self.people[request.match_info["user"]], (await request.json())["text"])
        )
        self.changed()
        return web.Response(text="ok")

    def _id(self, kind, name):
        return self._ids.setdefault((kind, name), f"{kind}{len(self._ids) + 1:08}")

    def get_team(self, person):
        return "TOUTSIDE" if person in self.outsiders else TEAM
