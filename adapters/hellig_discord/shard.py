"""Runs one shard, and checkpoints its session so that any process can resume it."""

import asyncio
import contextlib
import logging

import msgspec

from hellig.chat import Inbox
from hellig_discord.directory import Directory
from hellig_discord.dispatcher import EventDispatcher, Position
from hellig_discord.errors import Rejected
from hellig_discord.gateway import Gateway, Session
from hellig_discord.permissions import CONTENT_INTENT_FLAGS
from hellig_discord.rest import Json, Rest
from hellig_discord.settings import INTENT_FIX
from hellig_discord.tasks import run_concurrently

log = logging.getLogger("hellig.discord")

# An older checkpoint only replays more events, which the inbox drops as redeliveries.
CHECKPOINT_INTERVAL = 1.0
FINAL_CHECKPOINT_TIMEOUT = 1.0


class Shard:
    def __init__(
        self, gateway: Gateway, dispatcher: EventDispatcher, rest: Rest, directory: Directory
    ) -> None:
        self._gateway = gateway
        self._dispatcher = dispatcher
        self._rest = rest
        self._directory = directory
        self._state_name = f"session-{gateway.shard_id}"
        self._checkpoint: bytes | None = None  # As this process last loaded or saved it.
        self._session_started = asyncio.Event()

    async def run(self, inbox: Inbox, identity: str) -> None:
        dispatcher = self._dispatcher

        def handle_event(name: str, payload: Json, session: Session) -> None:
            dispatcher.dispatch_event(inbox, name, payload, Position(session.id, session.sequence))
            if name == "READY":
                self._session_started.set()

        def handle_disconnect(reason: str) -> None:
            dispatcher.mark_disconnected()
            inbox.disconnected(reason)

        await self._load_checkpoint(inbox)
        dispatcher.mark_disconnected()
        try:
            await run_concurrently(
                dispatcher.deliver_events(inbox, identity),
                self._gateway.run(inbox, handle_event, handle_disconnect),
                self._save_checkpoints(inbox),
            )
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._save_checkpoint(inbox), FINAL_CHECKPOINT_TIMEOUT)

    async def _load_checkpoint(self, inbox: Inbox) -> None:
        gateway = self._gateway
        try:
            checkpoint = await inbox.load_state(self._state_name)
        except Exception:
            if gateway.session:  # Resuming keeps the session alive through a store outage.
                return
            raise
        if not checkpoint or checkpoint == self._checkpoint:
            return  # No other process has held the shard, so the session in memory is current.
        try:
            session = msgspec.json.decode(checkpoint, type=Session)
        except msgspec.DecodeError as error:
            log.warning("Ignored the stored Discord session: %s", error)
            return
        if gateway.can_resume(session):
            if not session.has_content_intent:
                # A session keeps its intents, so one that is enabled since needs a new session.
                gateway.identify_after_replay = await self._is_content_intent_enabled()
                self._directory.has_content_intent = False
                if not gateway.identify_after_replay:
                    log.warning("Discord's Message Content intent is off. %s", INTENT_FIX)
            gateway.session = session
        self._checkpoint = checkpoint

    async def _is_content_intent_enabled(self) -> bool:
        try:
            application = await self._rest.get("/oauth2/applications/@me")
        except Rejected:
            return True  # The gateway will refuse it if it is not.
        return bool(application.get("flags", 0) & CONTENT_INTENT_FLAGS)

    async def _save_checkpoints(self, inbox: Inbox) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._session_started.wait(), CHECKPOINT_INTERVAL)
            self._session_started.clear()
            await self._save_checkpoint(inbox)

    async def _save_checkpoint(self, inbox: Inbox) -> None:
        if not (session := self._gateway.session):
            return
        sequence = self._dispatcher.get_committed_sequence(Position(session.id, session.sequence))
        checkpoint = msgspec.json.encode(msgspec.structs.replace(session, sequence=sequence))
        if checkpoint != self._checkpoint:
            try:
                await inbox.save_state(self._state_name, checkpoint)
            except Exception as error:  # The next interval retries; the engine logs an outage.
                log.debug("Could not save the Discord session: %s", error)
            else:
                self._checkpoint = checkpoint
