"""The sync loop. Events are stored first, and acknowledged by saving the sync token."""

import asyncio
import json
import logging
import time
from contextlib import aclosing, suppress

import msgspec
from cachetools import LRUCache

from hellig.chat import (
    Address,
    Click,
    Inbox,
    Message,
    Post,
    Refused,
    Unreachable,
    markdown,
    translate,
)
from hellig_matrix.client import PAGE_SIZE, Client, Json, build_path
from hellig_matrix.encryption import ONE_TIME_KEY_COUNT, Encryption
from hellig_matrix.incoming import MESSAGE_TYPES, Translator, get_server_id
from hellig_matrix.rooms import Directory, Room
from hellig_matrix.sending import Sender, compute_key

log = logging.getLogger("hellig.matrix")

LONG_POLL_SECONDS = 30
KEY_WAIT_SECONDS = 2.0  # A room key may arrive after its first message.
MAX_KEYS_PER_RESPONSE = 100  # Synapse's limit. A backlog's messages come ahead of the rest.
JOIN_RETRY_SECONDS = 30

_STATE_TYPES = ["m.room.member", "m.room.name"]
_EVENT_FILTER = {"types": MESSAGE_TYPES + _STATE_TYPES}
_NOTHING = {"not_types": ["*"]}


class _State(msgspec.Struct):
    started_at: float
    """The first start. Nothing older is answered."""
    since: str = ""
    invitations: dict[str, str] = {}
    """The rooms that are yet to be joined, each with its inviter if it is a DM."""
    reaction_ids: list[str] = []
    """Those after `since` that may have been passed on. Unlike a message, a click has no id."""


class Listener:
    """Runs on one replica at a time, since a device has a single queue of room keys."""

    def __init__(
        self,
        client: Client,
        directory: Directory,
        encryption: Encryption,
        sender: Sender,
        inbox: Inbox,
    ) -> None:
        self._client, self._directory, self._encryption = client, directory, encryption
        self._sender, self._inbox = sender, inbox
        self._translator = Translator(client, encryption)
        self._state_name = f"sync {client.user_id}"
        self._state = _State(time.time())
        self._rooms = LRUCache[str, Room](1000)
        self._missing_session_ids = LRUCache[str, bool](10_000)
        self._joins: dict[str, asyncio.Task[None]] = {}

    async def skip_history(self) -> None:
        """On the first start, save the sync token from which messages are answered."""
        if not await self._inbox.load_state(self._state_name):
            self._state.since, _ = await self._sync("", 0, [])
            await self._save_state()

    async def run(self) -> None:
        data = await self._inbox.load_state(self._state_name)
        self._state = msgspec.json.decode(data or b"", type=_State)
        await self._inbox.connected(self._client.user_id, missed=False)
        try:
            await self._process_batch(0)  # It may be a cached response, which proves nothing.
            while await self._process_batch(0):
                pass
            self._inbox.caught_up()
            while True:
                await self._process_batch(LONG_POLL_SECONDS)
        finally:
            for task in self._joins.values():
                task.cancel()
            await asyncio.gather(*self._joins.values(), return_exceptions=True)

    async def _process_batch(self, timeout: float) -> bool:
        """Store the events that follow the sync token. Return whether there were any."""
        state = self._state
        events: list[tuple[str, Json]] = []
        since, has_more_keys = await self._sync(state.since, timeout, events)
        deadline = time.monotonic() + KEY_WAIT_SECONDS
        while missing_ids := await self._decrypt_events(events):
            if (remaining := deadline - time.monotonic()) <= 0 and not has_more_keys:
                self._missing_session_ids.update(dict.fromkeys(missing_ids, True))
                break
            since, has_more_keys = await self._sync(since, max(remaining, 0), events)
        await self._deliver_events(events)
        if since != state.since:
            state.since, state.reaction_ids = since, []
            await self._save_state()
        for room_id in state.invitations.keys() - self._joins.keys():
            self._joins[room_id] = asyncio.create_task(self._join_room(room_id))
        return bool(events)

    async def _save_state(self) -> None:
        await self._inbox.save_state(self._state_name, msgspec.json.encode(self._state))

    async def _sync(
        self, since: str, timeout: float, events: list[tuple[str, Json]]
    ) -> tuple[str, bool]:
        """Append to `events`. Return the next token, and whether more room keys may be queued."""
        room_filter = {
            "timeline": _EVENT_FILTER | {"limit": PAGE_SIZE if since else 1},
            "state": {"types": _STATE_TYPES, "lazy_load_members": not since},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        }
        sync_filter = {"room": room_filter, "presence": _NOTHING, "account_data": _NOTHING}
        query: Json = {"timeout": int(timeout * 1000), "filter": json.dumps(sync_filter)}
        query |= {"since": since} if since else {}
        batch = await self._client.request("GET", build_path("sync"), **query)
        to_device_events = batch.get("to_device", {}).get("events", [])
        await self._encryption.receive_keys(to_device_events)
        key_count = batch.get("device_one_time_keys_count", {}).get("signed_curve25519", 0)
        if key_count <= ONE_TIME_KEY_COUNT * 3 // 4:
            await self._encryption.publish_keys()
        rooms = batch.get("rooms", {})
        for room_id in rooms.get("leave", ()):
            self._rooms.pop(room_id, None)
        for room_id, update in rooms.get("invite", {}).items():
            await self._answer_invitation(room_id, update["invite_state"]["events"])
        for room_id, update in rooms.get("join", {}).items() if since else ():
            if room := self._rooms.get(room_id):
                room.update_state(update.get("state", {}).get("events", []))
                room.update_state(update.get("timeline", {}).get("events", []))
            with suppress(Unreachable):  # The bot has since been removed.
                timeline = await self._read_timeline(room_id, update, since, batch["next_batch"])
                events += [
                    (room_id, event) for event in timeline if self._translator.is_from_person(event)
                ]
        return batch["next_batch"], len(to_device_events) >= MAX_KEYS_PER_RESPONSE

    async def _read_timeline(self, room_id: str, update: Json, since: str, end: str) -> list[Json]:
        """Return all of a room's new events, oldest first, but none from before the invitation."""
        timeline = update.get("timeline", {})
        events: list[Json] = timeline.get("events", [])
        if timeline.get("limited") and "prev_batch" in timeline:
            tokens = {"from": timeline["prev_batch"], "to": since}
            gap = [e async for e in self._client.iterate_history(room_id, _EVENT_FILTER, **tokens)]
            events = gap[::-1] + events
        joins = [index for index, e in enumerate(events) if self._get_transition(e)[1] == "join"]
        if not joins:
            return events
        self._rooms.pop(room_id, None)
        if self._get_transition(events[joins[-1]])[0] != "invite":
            return events[joins[-1] :]
        # People write as soon as they have invited the bot, which may be before `since`.
        events = []
        history = self._client.iterate_history(room_id, _EVENT_FILTER, **{"from": end})
        is_before_join = False
        async with aclosing(history):
            async for event in history:
                membership = self._get_transition(event)[1]
                is_old = event["origin_server_ts"] / 1000 < self._state.started_at
                if is_before_join and (membership or is_old):
                    break
                is_before_join |= membership == "join"
                events.append(event)
        return events[::-1]

    def _get_transition(self, event: Json) -> tuple[str, str]:
        """Return the bot's membership before and after `event`, if that changes it."""
        if event["type"] == "m.room.member" and event.get("state_key") == self._client.user_id:
            before = event.get("unsigned", {}).get("prev_content", {}).get("membership", "")
            if before != (after := event["content"].get("membership", "")):
                return before, after
        return "", ""

    async def _decrypt_events(self, events: list[tuple[str, Json]]) -> set[str]:
        """Decrypt `events` in place. Return the sessions whose keys are worth waiting for."""
        events[:] = [(r, await self._encryption.decrypt_event(r, event)) for r, event in events]
        contents = (event["content"] for _, event in events if event["type"] == "m.room.encrypted")
        session_ids = {
            str(content["session_id"]) for content in contents if "session_id" in content
        }
        return session_ids - self._missing_session_ids.keys()

    async def _deliver_events(self, events: list[tuple[str, Json]]) -> None:
        messages: list[Message] = []
        for room_id, event in events:
            try:
                room = self._rooms.get(room_id) or await self._directory.fetch_room(room_id)
            except Unreachable:
                continue
            self._rooms[room_id] = room
            if event["type"] != "m.reaction":
                if message := await self._translator.build_message(room_id, room, event):
                    messages.append(message)
            elif found := await self._translator.build_click(room_id, room, event):
                await self._inbox.accept(*messages)  # An answer that was typed earlier wins.
                messages.clear()
                click, address = found
                if is_new := event["event_id"] not in self._state.reaction_ids:
                    self._state.reaction_ids.append(event["event_id"])
                    await self._save_state()
                if (notice := await self._inbox.click(click)) and is_new:
                    await self._post_notice(address, click, notice)
        if messages:
            await self._inbox.accept(*messages)

    async def _post_notice(self, to: Address, click: Click, text: str) -> None:
        """Matrix has no private replies. The key makes the homeserver drop a repeated notice."""
        mention = markdown.Run(click.sender_name or click.sender, person=click.sender)
        body = markdown.Document((markdown.Block((mention, markdown.Run(f": {text}"))),))
        key = compute_key(click.token.partition(":")[0], click.sender, text)
        try:
            await self._sender.send(to, Post(key=key, body=body, aside=True))
        except Exception as error:
            log.warning("Could not answer the reaction of %s: %r", click.sender, error)

    async def _answer_invitation(self, room_id: str, invite_state: list[Json]) -> None:
        # The homeserver appends the real invitation to the state that the inviter supplied.
        own_events = [e for e in invite_state if e.get("state_key") == self._client.user_id]
        if not own_events:
            return
        inviter, content = own_events[-1]["sender"], own_events[-1]["content"]
        ids = (f"matrix:{inviter}", get_server_id(inviter), f"matrix:{room_id}")
        if any(await asyncio.gather(*map(self._inbox.admits, ids))):
            self._state.invitations[room_id] = inviter if content.get("is_direct") else ""
            return
        log.warning(
            "Declined an invitation from %s. To admit them, add that id to HELLIG_ALLOW.", ids[0]
        )
        with self._inbox.use_locale(""):
            reason = translate(
                "You are not allowed to use this bot yet. Give its owner your id: {id}", id=ids[0]
            )
        with suppress(Exception):  # If this fails, the invitation stays unanswered.
            path = build_path("rooms", room_id, "leave")
            await self._client.request("POST", path, {"reason": reason})

    async def _join_room(self, room_id: str) -> None:
        """Join apart from the sync, which a rate limit or a slow remote server would stall."""
        while True:
            try:
                if inviter := self._state.invitations[room_id]:
                    await self._directory.record_dm(inviter, room_id)
                await self._client.request("POST", build_path("rooms", room_id, "join"), {})
                break
            except (Refused, Unreachable) as error:
                log.warning("Could not join %s: %s", room_id, error)
                break
            except Exception as error:
                log.info("Could not join %s yet: %r", room_id, error)
                await asyncio.sleep(getattr(error, "after", None) or JOIN_RETRY_SECONDS)
        del self._state.invitations[room_id], self._joins[room_id]
