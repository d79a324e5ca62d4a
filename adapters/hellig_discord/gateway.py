"""Keeps one shard connected to the gateway, resuming its session where Discord allows."""

import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

import aiohttp
import stamina
from msgspec import Struct

from hellig.chat import ConfigError, Inbox
from hellig_discord.directory import Directory
from hellig_discord.identify import IdentifyLimiter
from hellig_discord.rest import Json, Rest
from hellig_discord.sdk_socket import RESUMABLE_CLOSE_CODE, GatewaySocket, SocketClosed
from hellig_discord.settings import INTENT_FIX, REJECTED_TOKEN, Settings

log = logging.getLogger("hellig.discord")

FATAL_CLOSE_CODES = {
    4004: REJECTED_TOKEN,
    4012: "Discord closed the gateway with code 4012: it does not accept API version 10. "
    "Upgrade Hellig, and check DISCORD_GATEWAY_URL if it is set.",
    4013: "Discord closed the gateway with code 4013: it does not accept the bot's intents. "
    "Upgrade Hellig, and check DISCORD_GATEWAY_URL if it is set.",
}
SHARD_COUNT_CLOSE_CODES = (4010, 4011)
SESSION_LOST_CLOSE_CODES = (4007, 4009)
DISALLOWED_INTENT = 4014
MAX_RESUME_ATTEMPTS = 3
STABLE_CONNECTION_SECONDS = 10


class Session(Struct):
    """What a RESUME needs. It is stored as JSON, and is useless without the bot's token."""

    id: str
    resume_url: str
    sequence: int
    bot_id: str
    shard_count: int
    has_content_intent: bool


class ConnectionLost(Exception):
    """The connection ended, and another may succeed."""


class Gateway:
    def __init__(
        self,
        shard_id: int,
        settings: Settings,
        limiter: IdentifyLimiter,
        rest: Rest,
        directory: Directory,
    ) -> None:
        self.shard_id = shard_id
        self.session: Session | None = None
        self.identify_after_replay = False
        self._settings = settings
        self._limiter = limiter
        self._rest = rest
        self._directory = directory
        self._has_content_intent = True  # As the latest IDENTIFY requested.
        self._resume_attempt_count = 0  # Since the latest event.

    def can_resume(self, session: Session) -> bool:
        expected = self._directory.bot_id, self._limiter.shard_count
        return (session.bot_id, session.shard_count) == expected

    async def run(
        self,
        inbox: Inbox,
        on_event: Callable[[str, Json, Session], None],
        on_disconnect: Callable[[str], None],
    ) -> None:
        """Stay connected until cancelled, and call `on_event` with each event."""
        while True:  # A stable connection resets the backoff.
            async for attempt in stamina.retry_context(
                ConnectionLost,
                attempts=None,
                timeout=None,
                wait_max=30,
                wait_jitter=0.1,
                name="discord.gateway",
            ):
                with attempt:
                    start_time = time.monotonic()
                    reason = await self._run_connection(inbox, on_event)
                    on_disconnect(reason)
                    if time.monotonic() - start_time < STABLE_CONNECTION_SECONDS:
                        raise ConnectionLost(reason)

    async def _run_connection(
        self, inbox: Inbox, on_event: Callable[[str, Json, Session], None]
    ) -> str:
        """Serve one connection, and return why it ended."""

        def handle_event(name: str, payload: Json, sequence: int) -> None:
            self._resume_attempt_count = 0
            if name == "READY":
                self.identify_after_replay = False
                self.session = self._create_session(payload)
            if self.session:
                self.session.sequence = sequence
                on_event(name, payload, self.session)
            if name == "RESUMED" and self.identify_after_replay:
                self.session = None
                self._directory.has_content_intent = True
                raise ConnectionLost("the Message Content intent needs a new session")

        try:
            async with AsyncExitStack() as stack:

                async def open_socket(url: str) -> GatewaySocket:
                    socket = await GatewaySocket.connect(self._rest.session, url, handle_event)
                    stack.push_async_callback(socket.close, RESUMABLE_CLOSE_CODE)
                    await socket.receive_frame()  # HELLO
                    return socket

                token = self._settings.token
                if session := self.session:
                    socket = await open_socket(self._settings.gateway_url or session.resume_url)
                    self._resume_attempt_count += 1
                    await socket.send_resume(token, session.id, session.sequence)
                else:
                    async with self._limiter.acquire(self.shard_id, inbox):
                        socket = await open_socket(self._limiter.gateway_url)
                        self._has_content_intent = self._directory.has_content_intent
                        shard = self.shard_id, self._limiter.shard_count
                        await socket.send_identify(token, shard, self._has_content_intent)
                while True:
                    await socket.receive_frame()
        except ConnectionLost as error:
            return str(error)
        except SocketClosed as error:
            return self._handle_close(error)
        except (OSError, aiohttp.ClientError) as error:
            if self.session:  # The resume address alone may be down.
                self.session.resume_url = self._limiter.gateway_url
            return f"the gateway cannot be reached ({type(error).__name__})"

    def _create_session(self, ready: Json) -> Session:
        return Session(
            id=ready["session_id"],
            resume_url=ready.get("resume_gateway_url") or self._limiter.gateway_url,
            sequence=0,
            bot_id=self._directory.bot_id,
            shard_count=self._limiter.shard_count,
            has_content_intent=self._has_content_intent,
        )

    def _handle_close(self, error: SocketClosed) -> str:
        """Return the reason for `error`, or raise if reconnecting cannot help."""
        code = error.code
        if code in FATAL_CLOSE_CODES:
            raise ConfigError(FATAL_CLOSE_CODES[code])
        if (
            not error.is_session_valid
            or code in (*SESSION_LOST_CLOSE_CODES, *SHARD_COUNT_CLOSE_CODES, DISALLOWED_INTENT)
            or self._resume_attempt_count >= MAX_RESUME_ATTEMPTS
        ):
            self.session = None
            # A new session need not inherit the limits of one that another process began.
            self._directory.has_content_intent |= self.identify_after_replay
        if code in SHARD_COUNT_CLOSE_CODES and self._settings.shard_count:
            raise ConfigError("Discord refused DISCORD_SHARD_COUNT. Raise it, or unset it.")
        if code == DISALLOWED_INTENT and self._has_content_intent:
            log.warning(
                "Discord refused the Message Content intent, so in servers the bot reads "
                "only mentions and replies. %s",
                INTENT_FIX,
            )
            self._directory.has_content_intent = self.identify_after_replay = False
            return "the Message Content intent was refused"
        if code in (*SHARD_COUNT_CLOSE_CODES, DISALLOWED_INTENT):
            raise ConnectionError(f"Discord closed the gateway with code {code}")
        return str(error)
