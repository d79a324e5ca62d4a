"""The loopback Slack's Web API. `chat.postMessage` is the method `chat_postMessage`, and so on."""

import json
import math
import re
import time
from bisect import bisect_right

from aiohttp import web

from tests.fakes import slack_rules as rules
from tests.fakes.platform import Shown
from tests.fakes.slack_views import read_view

BOT, BOT_ID, TEAM = "UHELLIG", "BHELLIG", "TLOOPBACK"
BOT_TOKEN, APP_TOKEN = "xoxb-loopback-bot-token", "xapp-loopback-app-token"
KINDS = {
    "chat.postMessage": "send",
    "files.completeUploadExternal": "send",
    "chat.update": "edit",
    "conversations.history": "history",
    "conversations.replies": "history",
}


class Refusal(Exception):
    """An error that a correct bot can meet. A `ValueError` is the bot's own fault."""


class WebApi:
    def __init__(self, slack):
        self.slack = slack
        self.uploads = {}
        self._due = {}

    async def serve(self, request):
        slack, method = self.slack, request.match_info["method"]
        slack.requests[KINDS.get(method, method)] += 1
        args = dict(request.query)
        if request.content_type != "application/json":
            args |= await request.post()
        elif method not in rules.TAKE_NO_JSON and request.can_read_body:
            args |= await request.json()
        for name in ("blocks", "metadata", "files", "view"):
            if isinstance(args.get(name), str):
                args[name] = json.loads(args[name])
        faults = slack.faults.get(KINDS.get(method)) or slack.faults.get(method)
        fault = faults.popleft() if faults else None
        wait = fault if isinstance(fault, int | float) else self._wait(method, args)
        if wait or fault == 0:
            body = {"ok": False, "error": "ratelimited"}
            return web.json_response(body, status=429, headers={"Retry-After": str(wait)})
        if fault == "error":
            return web.Response(status=500, text="Server error")
        try:
            if fault not in (None, "drop", "lost"):
                raise Refusal("invalid_blocks" if fault == "format" else fault)
            if fault != "drop":
                self._admit(request, method, args)
                body = {"ok": True} | await getattr(self, method.replace(".", "_"))(args)
        except (Refusal, ValueError) as error:
            if isinstance(error, ValueError):
                slack.violations.append(f"{method}: {error}")
            body = {"ok": False, "error": str(error)}
        slack.changed()
        if fault in ("drop", "lost"):
            if request.transport:
                request.transport.abort()
            return web.Response()
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(slack.scopes)})

    def _admit(self, request, method, args):
        rules.require(method in rules.METHODS, "unknown_method")
        token = args.get("token") or request.headers.get("Authorization", "")[len("Bearer ") :]
        if token not in (APP_TOKEN, BOT_TOKEN):
            raise Refusal("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Refusal("not_allowed_token_type")
        if (scope := rules.METHODS[method][0]) and scope not in self.slack.scopes:
            raise Refusal("missing_scope")
        rules.check_arguments(method, args)
        chat = args.get("channel") or args.get("channel_id")
        if chat and chat not in self.slack.chats:
            raise Refusal("channel_not_found")
        if chat in self.slack.kicked:
            raise Refusal("not_in_channel")

    def _wait(self, method, args):
        if not self.slack.enforce_rates or method not in rules.RATES:
            return 0
        interval, burst = rules.RATES[method]
        key = method, args.get("channel") if method == "chat.postMessage" else None
        now = time.monotonic()
        due = max(self._due.get(key, now), now)
        if (wait := due - now - interval * (burst - 1)) > 0:
            self.slack.requests["limited"] += 1
            return math.ceil(wait)
        self._due[key] = due + interval
        return 0

    async def auth_test(self, args):
        return {"user": "hellig", "user_id": BOT, "bot_id": BOT_ID, "team": "Loop", "team_id": TEAM}

    async def apps_connections_open(self, args):
        return {"url": f"ws{self.slack.url[4:]}/link?ticket={self.slack.events.ticket()}"}

    async def chat_postMessage(self, args):
        return await self._publish(args, rules.read(args))

    async def chat_update(self, args):
        stored = self._own(args)
        if stored.view.streaming:
            raise Refusal("streaming_state_conflict")
        kept = {"blocks": stored.event["blocks"]} if "blocks" in stored.event else {}
        self._show(stored, kept | args, rules.read(kept | args, most_text=4000))
        await self.slack.announce_edit(stored)
        return {"channel": stored.chat, "ts": args["ts"]}

    async def chat_delete(self, args):
        self.slack.delete(self._own(args))
        return {}

    async def chat_postEphemeral(self, args):
        self.slack.notices.append((self.slack.people[args["user"]], rules.read(args)[0].text))
        return {"message_ts": self.slack.next_ts()}

    async def views_open(self, args):
        rules.require(args["trigger_id"] in self.slack.triggers, "invalid_trigger_id")
        person, created_at = self.slack.triggers[args["trigger_id"]]
        rules.require(person, "exchanged_trigger_id")
        if time.monotonic() - created_at > self.slack.trigger_seconds:
            raise Refusal("expired_trigger_id")
        modal = read_view(person, args["view"])
        has_files = any(control.kind == "file_input" for control in modal.controls.values())
        if has_files and "files:read" not in self.slack.scopes:
            raise Refusal("missing_scope")
        self.slack.triggers[args["trigger_id"]] = None, created_at
        self.slack.modals.append(modal)
        return {"view": args["view"] | {"id": f"V{len(self.slack.modals)}"}}

    async def chat_startStream(self, args):
        rules.require(args["thread_ts"], "invalid_thread_ts")
        if not args["channel"].startswith("D"):
            rules.require(args.get("recipient_user_id"), "missing_recipient_user_id")
            rules.require(args.get("recipient_team_id"), "missing_recipient_team_id")
        return await self._publish(args, rules.read(args), streaming=True)

    async def chat_appendStream(self, args):
        stored = self._own(args)
        if not stored.view.streaming:
            raise Refusal("message_not_in_streaming_state")
        if more := args.get("markdown_text"):
            whole = args | {"markdown_text": stored.event["text"] + more}
            self._show(stored, whole, rules.read(whole))
        return {"channel": stored.chat, "ts": args["ts"]}

    async def chat_stopStream(self, args):
        result = await self.chat_appendStream(args)
        self.slack.end_stream(self._own(args))
        return result

    async def agents_sessions_setStatus(self, args):
        rules.require(args.get("thread_ts"), "thread_ts_required")
        rules.require(args["status"] in ("active", "processing"), "invalid_status")
        return await self.assistant_threads_setStatus(args)

    async def assistant_threads_setStatus(self, args):
        rules.require(args["thread_ts"], "invalid_thread_ts")
        where = args["channel_id"], args["thread_ts"]
        if args["status"] in ("", "active"):
            self.slack.busy.discard(where)
        else:
            self.slack.busy.add(where)
            self.slack.typing.append(f"slack:{args['channel_id']}")
        return {}

    async def conversations_history(self, args):
        return self._page(self.slack.chats[args["channel"]], args, newest_first=True)

    async def conversations_replies(self, args):
        if not (root := self.slack.messages.get((args["channel"], args["ts"]))):
            raise Refusal("thread_not_found")
        page = self._page(root.replies, args, newest_first=False)
        page["messages"].insert(0, self._listed(root, args))  # Whatever `oldest` says.
        return page

    async def conversations_open(self, args):
        if args["users"] not in self.slack.people:
            raise Refusal("user_not_found")
        return {"channel": {"id": self.slack.dm_id(self.slack.people[args["users"]])[6:]}}

    async def conversations_info(self, args):
        name = self.slack.channels.get(args["channel"])
        return {"channel": {"id": args["channel"]} | ({"name": name} if name else {"is_im": True})}

    async def users_info(self, args):
        if not (name := self.slack.people.get(args["user"])):
            raise Refusal("user_not_found")
        profile = {"display_name": name.title(), "real_name": f"{name.title()} Example"}
        user = {"id": args["user"], "name": name, "team_id": self.slack.get_team(name)}
        if args.get("include_locale") == "true":
            user["locale"] = self.slack.locales.get(name, "en-US")
        return {"user": user | {"profile": profile} | self.slack.user_fields.get(name, {})}

    async def files_info(self, args):
        if args["file"] not in self.slack.files:
            raise Refusal("file_not_found")
        return {"file": self.slack.files[args["file"]][0]}

    async def files_getUploadURLExternal(self, args):
        if not int(args["length"]):
            raise Refusal("missing_argument")
        id = f"FUP{len(self.uploads)}"
        self.uploads[id] = args["filename"], None
        return {"file_id": id, "upload_url": f"{self.slack.url}/upload/{id}"}

    async def upload(self, request):
        id = request.match_info["id"]
        self.uploads[id] = self.uploads[id][0], await request.read()
        return web.Response(text="OK")

    async def files_completeUploadExternal(self, args):
        [entry] = args["files"]
        name, data = self.uploads.get(entry["id"], ("", None))
        rules.require(data is not None, "file_not_found")
        self.uploads[entry["id"]] = name, None
        file = self.slack.host(name, "application/octet-stream", data)
        file["title"] = entry.get("title") or name
        await self._publish(args | {"channel": args["channel_id"]}, None, file=(file, data))
        return {"files": [{"id": entry["id"], "title": file["title"]}]}

    async def download(self, request):
        file, data = self.slack.files[request.match_info["id"]]
        allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if not allowed or "files:read" not in self.slack.scopes:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=data, content_type=file["mimetype"])

    async def _publish(self, args, content, *, streaming=False, file=None):
        slack, chat = self.slack, args["channel"]
        event = {"user": BOT, "bot_id": BOT_ID, "text": ""}
        stored = slack.store(chat, event, args.get("thread_ts"))
        shown = stored.view = Shown(event["ts"], f"slack:{chat}", "", None, args)
        shown.root, shown.streaming = (stored.root or stored).view, streaming
        if streaming:
            event["streaming_state"] = "in_progress"
        if file:
            event["files"], shown.files = [file[0]], {file[0]["name"]: file[1]}
        else:
            self._show(stored, args, content)
            shown.notified = {slack.people.get(id, id) for id in content[0].notified}
        slack.shown.append(shown)
        slack.changed()
        await slack.announce(stored)
        if slack.on_post:
            await slack.on_post(shown)
        return {"channel": chat, "ts": event["ts"], "message": event}

    def _show(self, stored, args, content):
        (reading, choices), shown, people = content, stored.view, self.slack.people
        text = re.sub(r"@(U\w+)", lambda id: f"@{people.get(id[1], id[1])}", reading.text)
        shown.text, shown.raw, shown.buttons = text, args, [label for label, _ in choices]
        shown.versions.append(text)
        stored.actions |= dict(choices)
        stored.event["text"] = args.get("markdown_text") or args.get("text") or ""
        stored.event |= {name: args[name] for name in ("blocks", "metadata") if name in args}

    def _own(self, args):
        if not (stored := self.slack.messages.get((args["channel"], args["ts"]))):
            raise Refusal("message_not_found")
        rules.require(stored.event["user"] == BOT, "cant_update_message")
        return stored

    def _page(self, messages, args, newest_first):
        size = min(int(args.get("limit", 100)), self.slack.page_size)
        first = bisect_right(messages, float(args.get("oldest", 0)), key=lambda m: float(m.ts))
        end = len(messages)
        if newest_first:
            end = int(args.get("cursor") or end)
            start = max(first, end - size)
            page, cursor = messages[start:end][::-1], start if start > first else ""
        else:
            start = int(args.get("cursor") or first)
            page, cursor = messages[start : start + size], start + size
            cursor = cursor if cursor < end else ""
        return {
            "messages": [self._listed(stored, args) for stored in page],
            "has_more": bool(cursor),
            "response_metadata": {"next_cursor": str(cursor)},
        }

    def _listed(self, stored, args):
        event = dict(stored.event)
        if str(args.get("include_all_metadata")).lower() not in ("1", "true"):
            event.pop("metadata", None)
        if replies := stored.replies:
            event |= {"thread_ts": stored.ts, "reply_count": len(replies)}
            event["latest_reply"] = replies[-1].ts
        return event
