"""The REST half of the loopback Discord. It refuses what Discord refuses."""

import itertools
import json
import re
import time
from bisect import bisect_right
from collections import defaultdict, deque

from aiohttp import web

from tests.fakes.discord_modals import read_modal
from tests.fakes.discord_responses import Refusal, respond, too_fast
from tests.fakes.discord_text import read

DM, PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 1, 11, 12, 15
REQUIRE_TAG = 1 << 4
COMMAND_NAME = re.compile(r"[\w-]{1,32}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def buttons_of(body):
    return [button for row in body.get("components") or () for button in row["components"]]


class Api:
    def __init__(self, discord):
        self.discord = discord
        self.faults = deque()
        self.nonces = {}
        self.registered = []
        # By handler name: (status, code) for each coming request. Code None is an HTML page.
        self.errors = defaultdict(deque)
        self._command_ids = itertools.count(1)
        self.interactions = {}  # By token.
        self._windows = defaultdict(lambda: [0.0, 0])

    def routes(self):
        message = "/channels/{channel}/messages/{message}"
        table = [
            ("POST", "/channels/{channel}/messages", self.send),
            ("GET", "/channels/{channel}/messages", self.history),
            ("GET", message, self.message),
            ("PATCH", message, self.edit),
            ("DELETE", message, self.delete),
            ("POST", message + "/threads", self.thread),
            ("POST", "/channels/{channel}/threads", self.create_forum_post),
            ("GET", "/guilds/{guild}/threads/active", self.list_active_threads),
            ("POST", "/channels/{channel}/typing", self.typing),
            ("GET", "/channels/{channel}", self.channel),
            ("PATCH", "/channels/{channel}", self.unarchive),
            ("GET", "/users/@me/guilds", self.guilds),
            ("POST", "/users/@me/channels", self.open_dm),
            ("GET", "/users/{user}", self.user),
            ("GET", "/guilds/{guild}/roles", self.roles),
            ("GET", "/gateway/bot", self.gateway),
            ("GET", "/oauth2/applications/@me", self.application),
            ("GET", "/applications/{application}/commands", self.commands),
            ("PUT", "/applications/{application}/commands", self.overwrite_commands),
            ("POST", "/applications/{application}/commands", self.upsert_command),
            ("DELETE", "/applications/{application}/commands/{id}", self.delete_command),
            ("POST", "/interactions/{id}/{token}/callback", self.callback),
            ("POST", "/webhooks/{application}/{token}", self.follow_up),
        ]
        return [web.route(verb, "/api/v10" + path, self._wrap(fn)) for verb, path, fn in table]

    def _wrap(self, handler):
        async def handle(request):
            discord = self.discord
            discord.requests[handler.__name__] += 1
            headers = {"Via": "1.1 google"}
            try:
                if errors := self.errors[handler.__name__]:
                    status, code = errors.popleft()
                    if code is None:
                        page = "<html>Sorry, you have been blocked</html>"
                        return web.Response(status=status, text=page, content_type="text/html")
                    raise Refusal(status, code, f"Error {code}")
                if "token" not in request.match_info:
                    if request.headers.get("Authorization") != f"Bot {discord.token}":
                        raise Refusal(401, 0, "401: Unauthorized")
                    if discord.enforce_rates:
                        self._meter(request, handler.__name__, headers)
                return respond(await handler(request), headers=headers)
            except Refusal as refusal:
                if refusal.status == 429:
                    discord.requests["limited"] += 1
                    headers["Retry-After"] = str(-int(-refusal.body["retry_after"] // 1))
                return respond(refusal.body, refusal.status, headers)
            finally:
                discord.changed()

        return handle

    def _meter(self, request, kind, headers):
        limits = [("global", 50, 1)]
        if kind in ("send", "edit"):
            limits.append(((kind, request.match_info["channel"]), 5, 5))
        for key, limit, seconds in limits:
            window, now = self._windows[key], time.monotonic()
            if now >= window[0]:
                window[:] = now + seconds, 0
            window[1] += 1
            if key != "global":
                headers |= {
                    "X-RateLimit-Limit": str(limit),
                    "X-RateLimit-Remaining": str(max(limit - window[1], 0)),
                    "X-RateLimit-Reset-After": f"{window[0] - now + 0.001:.3f}",
                }
            if window[1] > limit:
                raise too_fast(window[0] - now, key == "global")

    def _require(self, condition, problem, code=50035):
        if not condition:
            self.discord.violations.append(problem)
            raise Refusal(400, code, f"Invalid Form Body: {problem}")

    def _channel(self, request):
        channel = self.discord.channels.get(request.match_info["channel"])
        if not channel:
            raise Refusal(404, 10003, "Unknown Channel")
        if self.discord.chat_of(channel) in self.discord.kicked:
            raise Refusal(403, 50007 if channel["type"] == DM else 50001, "Missing Access")
        return channel

    def _message(self, request):
        message = self.discord.messages.get(request.match_info["message"])
        if not message or message["channel_id"] != self._channel(request)["id"]:
            raise Refusal(404, 10008, "Unknown Message")
        return message

    def _permit(self, permission):
        if permission in self.discord.denied:
            raise Refusal(403, 50013, "Missing Permissions")

    async def _post_body(self, request, field=None):
        """Validate the message in the request, or in its `field`."""
        files = {}
        if request.content_type == "multipart/form-data":
            form = await request.post()
            fields = json.loads(form["payload_json"])
            body = fields[field] if field else fields
            uploads = [form[key] for key in form if key.startswith("files[")]
            names = [attachment["filename"] for attachment in body.get("attachments", ())]
            for upload, name in zip(uploads, names, strict=True):
                with upload.file:
                    files[name] = upload.file.read()
            self._permit("Attach Files")
            if any(len(data) > 10 << 20 for data in files.values()):
                raise Refusal(413, 40005, "Request entity too large")
        else:
            fields = await request.json()
            body = fields[field] if field else fields
        content, buttons = body.get("content") or "", buttons_of(body)
        rows = body.get("components") or ()
        self._require(content.strip() or files or buttons, "empty message", 50006)
        self._require(units(content) <= 2000, "content over 2000")
        self._require(len(str(body.get("nonce", ""))) <= 25, "nonce over 25")
        self._require(len(rows) <= 5, "over 5 rows")
        self._require(all(1 <= len(row["components"]) <= 5 for row in rows), "row not 1 to 5")
        self._require(all(1 <= units(b["label"].strip()) <= 80 for b in buttons), "bad label")
        ids = {button["custom_id"] for button in buttons if 1 <= len(button["custom_id"]) <= 100}
        self._require(len(ids) == len(buttons), "bad or repeated custom_id")
        try:
            return fields, files, read(body)
        except ValueError as error:
            self._require(False, str(error))

    async def send(self, request):
        discord, channel = self.discord, self._channel(request)
        if channel["type"] == FORUM:
            raise Refusal(400, 50008, "Cannot send messages in a non-text channel")
        if channel["type"] in (PUBLIC_THREAD, PRIVATE_THREAD):
            self._permit("Send Messages in Threads")
        elif channel["type"] != DM:
            self._permit("Send Messages")
        body, files, reading = await self._post_body(request)
        if body.get("message_reference") and "Read Message History" in discord.denied:
            raise Refusal(400, 160002, "Cannot reply without permission to read message history")
        fault = self.faults.popleft() if self.faults else None
        if fault == "error":
            raise Refusal(500, 0, "500: Internal Server Error")
        if fault == "format":
            raise Refusal(400, 50035, "Invalid Form Body")
        if isinstance(fault, int | float):
            raise too_fast(fault)

        message = body.get("enforce_nonce") and self.nonces.get(body.get("nonce"))
        if not message and fault != "drop":
            message, shown = discord.record_post(channel, body, files, reading)
            self.nonces[body.get("nonce")] = message
            await discord.deliver({**message, "nonce": body.get("nonce")})
            discord.changed()
            if discord.on_post:
                await discord.on_post(shown)
        if fault and request.transport:
            request.transport.close()
        return message or {}

    async def edit(self, request):
        message = self._message(request)
        if self._channel(request).get("thread_metadata", {}).get("archived"):
            raise Refusal(400, 50083, "Thread is archived")
        if message["author"] is not self.discord.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user")
        self.discord.record_edit(message, *await self._post_body(request))
        await self.discord.deliver(message, "MESSAGE_UPDATE")
        return message

    async def delete(self, request):
        self.discord.delete(self._message(request)["id"])

    async def message(self, request):
        return self._message(request)

    async def history(self, request):
        discord, channel = self.discord, self._channel(request)
        if channel["type"] == FORUM:
            raise Refusal(400, 50008, "Cannot execute action on a non-text channel")
        limit = int(request.query.get("limit", 50))
        self._require(1 <= limit <= 100, "limit not 1 to 100")
        ids = [] if "Read Message History" in discord.denied else discord.timelines[channel["id"]]
        after = request.query.get("after")
        start = max(len(ids) - limit, 0) if after is None else bisect_right(ids, int(after))
        page = [discord.messages[str(id)] for id in reversed(ids[start : start + limit])]
        return page if discord.content_intent else [discord.redacted(m) for m in page]

    async def thread(self, request):
        channel, name = self._channel(request), (await request.json()).get("name", "")
        self._require(1 <= units(name.strip()) <= 100, "thread name not 1 to 100")
        if channel["type"] != 0:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        self._permit("Create Public Threads")
        id = self._message(request)["id"]
        if id in self.discord.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        return await self.discord.add_thread(channel["id"], name, id=id)

    async def create_forum_post(self, request):
        discord, forum = self.discord, self._channel(request)
        self._require(forum["type"] == FORUM, "a forum post outside a forum")
        self._permit("Send Messages")
        fields, files, reading = await self._post_body(request, "message")
        self._require(1 <= units(fields["name"].strip()) <= 100, "thread name not 1 to 100")
        tag_ids = fields.get("applied_tags") or []
        if forum["flags"] & REQUIRE_TAG and not tag_ids:
            raise Refusal(400, 40067, "A tag is required to create a forum post in this channel")
        if any(tag["moderated"] and tag["id"] in tag_ids for tag in forum["available_tags"]):
            raise Refusal(403, 50013, "Missing Permissions")
        fault = self.faults.popleft() if self.faults else None
        thread = {}
        if fault != "drop":  # This route has no nonce: each request creates a post.
            thread = await discord.add_thread(forum["id"], fields["name"])
            thread["applied_tags"] = tag_ids
            message, _ = discord.record_post(thread, fields["message"], files, reading)
            await discord.deliver(message)
        if fault and request.transport:
            request.transport.close()
        return thread

    async def list_active_threads(self, request):
        threads = [
            channel | {"last_message_id": str(max(self.discord.timelines[id], default=0))}
            for id, channel in self.discord.channels.items()
            if not channel.get("thread_metadata", {"archived": True})["archived"]
        ]
        return {"threads": threads, "members": []}

    async def typing(self, request):
        self.discord.typing.append(self.discord.chat_of(self._channel(request)))

    async def channel(self, request):
        return self._channel(request)

    async def unarchive(self, request):
        channel = self._channel(request)
        channel["thread_metadata"] |= await request.json()
        return channel

    async def user(self, request):
        id = request.match_info["user"].replace("@me", self.discord.bot["id"])
        if id not in self.discord.users:
            raise Refusal(404, 10013, "Unknown User")
        return self.discord.users[id]

    async def open_dm(self, request):
        user = self.discord.users.get((await request.json())["recipient_id"])
        if not user:
            raise Refusal(400, 50033, "Invalid Recipient(s)")
        return self.discord.dm_channel(user["username"])

    async def guilds(self, request):
        return [{"id": self.discord.guild, "name": "Acme", "permissions": self.discord.permissions}]

    async def roles(self, request):
        return self.discord.guild_payload()["roles"]

    async def gateway(self, request):
        quota = {"total": 1000, "remaining": 1000, "reset_after": 0}
        quota["max_concurrency"] = self.discord.gateway.max_concurrency
        url = self.discord.env["DISCORD_GATEWAY_URL"]
        return {"url": url, "shards": self.discord.shards, "session_start_limit": quota}

    async def application(self, request):
        return {
            "id": self.discord.bot["id"],
            "name": "Hellig",
            "description": "",
            "icon": None,
            "bot_public": False,
            "bot_require_code_grant": False,
            "verify_key": "0",
            "owner": self.discord.bot,
            "flags": 1 << 19 if self.discord.content_intent else 0,
        }

    async def commands(self, request):
        return self.registered

    async def overwrite_commands(self, request):
        self._store_commands([self._create_command(body) for body in await request.json()])
        return self.registered

    async def upsert_command(self, request):
        command = self._create_command(await request.json())
        key = command["type"], command["name"]
        others = [other for other in self.registered if (other["type"], other["name"]) != key]
        self._store_commands([*others, command])
        return command

    async def delete_command(self, request):
        others = [other for other in self.registered if other["id"] != request.match_info["id"]]
        if len(others) == len(self.registered):
            raise Refusal(404, 10063, "Unknown application command")
        self._store_commands(others)

    def _create_command(self, body):
        self._permit("Commands")
        options = body.get("options") or []
        self._require(len(options) <= 25, "over 25 options")
        for part in body, *options:
            name = part["name"]
            self._require(COMMAND_NAME.fullmatch(name) and name == name.lower(), "bad name")
            self._require(1 <= len(part["description"]) <= 100, "description not 1 to 100")
        ids = {"id": str(next(self._command_ids)), "application_id": self.discord.bot["id"]}
        return {"type": 1, **body, **ids}

    def _store_commands(self, commands):
        slash_commands = {c["name"]: c["description"] for c in commands if c["type"] == 1}
        if len(slash_commands) > 100:
            raise Refusal(400, 30032, "Maximum number of application commands reached (100)")
        self.registered, self.discord.commands = commands, slash_commands

    async def callback(self, request):
        interaction = self.interactions[request.match_info["token"]]
        if interaction.answered:
            if not interaction.is_replayed:  # A resumed process cannot know of the first.
                self.discord.violations.append("an interaction was answered twice")
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        if time.monotonic() - interaction.made > 3:
            if not interaction.is_replayed:
                self.discord.violations.append("an interaction was answered after 3 s")
            raise Refusal(404, 10062, "Unknown interaction")
        body = await request.json()
        self._require(body["type"] in (4, 5) or not interaction.is_command, "bad callback type")
        if body["type"] == 9:
            self._require(interaction.event["type"] != 5, "a modal in response to a submission")
            self.discord.modals.append(read_modal(interaction.person, body["data"], self._require))
            self.discord.modals[-1].origin = interaction.event
        interaction.answered = True
        if body["type"] == 4:
            self._notice(interaction, body["data"])
        if request.query.get("with_response"):
            return {"interaction": {"id": request.match_info["id"], "type": body["type"]}}

    async def follow_up(self, request):
        interaction = self.interactions[request.match_info["token"]]
        if not interaction.answered:
            raise Refusal(404, 10015, "Unknown Webhook")
        self._notice(interaction, await request.json())
        return {}

    def _notice(self, interaction, body):
        self._require(body.get("flags", 0) & 64, "a notice that everyone can see")
        self._require(1 <= units(body["content"]) <= 2000, "notice not 1 to 2000")
        buttons = {button["label"]: button["custom_id"] for button in buttons_of(body)}
        self.discord.notice_buttons[interaction.person] = buttons, interaction.event
        kept = self.discord.receipts if interaction.is_command else self.discord.notices
        kept.append((interaction.person, read(body).text))
