"""discord.py's gateway socket, without its client. No other module uses the SDK's internals.

`discord.Client.connect` cannot resume a stored session, ends the session when it closes, and
builds a model of every event. `pyproject.toml` caps the SDK's version for this module, and
`test_sdk_socket.py` fails if the members that it relies on change.
"""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, override

import aiohttp
from discord import ConnectionClosed, Intents
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from hellig.chat import SharedTimeout
from hellig_discord.rest import Json, decode_json

type EventHandler = Callable[[str, Json, int], None]

HELLO_TIMEOUT = 30.0
RESUMABLE_CLOSE_CODE = 4000  # Closing with 1000 or 1001 would end the session.


class SocketClosed(Exception):
    def __init__(self, code: int | None, *, is_session_valid: bool = True) -> None:
        super().__init__(f"the gateway connection closed or went silent (code {code})")
        self.code = code
        self.is_session_valid = is_session_valid


class GatewaySocket(DiscordWebSocket):
    """The SDK sends heartbeats and handles control frames; events go raw to `on_event`."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, on_event: EventHandler) -> None:
        super().__init__(socket, loop=asyncio.get_running_loop())
        self.shard_id = None
        self._on_event = on_event
        self._silence_timeout = SharedTimeout(HELLO_TIMEOUT)
        self._max_heartbeat_timeout = 0  # Otherwise the SDK sets a timer for each frame.

    @classmethod
    async def connect(
        cls, session: aiohttp.ClientSession, url: str, on_event: EventHandler
    ) -> GatewaySocket:
        socket = await session.ws_connect(
            URL(url).with_query(v=10, encoding="json"),
            max_msg_size=0,
            autoclose=False,
            timeout=aiohttp.ClientWSTimeout(ws_close=1),
        )
        return cls(socket, on_event)

    async def send_identify(self, token: str, shard: tuple[int, int], with_content: bool) -> None:
        intents = Intents(guilds=True, messages=True, message_content=with_content)
        properties = {"os": sys.platform, "browser": "discord.py", "device": "hellig"}
        data = {"token": token, "intents": intents.value, "shard": shard, "properties": properties}
        await self.send_as_json({"op": self.IDENTIFY, "d": data})

    async def send_resume(self, token: str, session_id: str, sequence: int) -> None:
        self.token, self.session_id, self.sequence = token, session_id, sequence
        await self.resume()

    async def receive_frame(self) -> None:
        """Handle one frame, or raise `SocketClosed`."""
        try:
            with self._silence_timeout:
                await self.poll_event()
        except TimeoutError:
            await self.close(RESUMABLE_CLOSE_CODE)
            raise SocketClosed(self.socket.close_code) from None
        except ReconnectWebSocket as error:
            raise SocketClosed(self.socket.close_code, is_session_valid=error.resume) from None
        except ConnectionClosed as error:
            raise SocketClosed(error.code) from None

    @override
    async def received_message(self, msg: Any, /) -> None:
        frame = decode_json(msg)
        if frame["op"] == self.DISPATCH:
            # The SDK would log the whole event at DEBUG, with its text and interaction token.
            self.sequence = sequence = frame.get("s") or self.sequence or 0
            self._on_event(frame["t"], frame["d"], sequence)
            return
        if frame["op"] == self.HELLO:
            # Every heartbeat is acknowledged, so a longer silence means a dead connection.
            seconds = frame["d"]["heartbeat_interval"] / 1000 * 1.5 + 2
            self._silence_timeout = SharedTimeout(seconds)
            self._max_heartbeat_timeout = seconds  # The heartbeat thread copies it.
        await super().received_message(msg)
        self._max_heartbeat_timeout = 0
