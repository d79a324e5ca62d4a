"""The gateway half of the loopback Discord: sessions, shards, heartbeats and resuming."""

import contextlib
import json
import math
import secrets
import time
import zlib
from collections import deque

from aiohttp import WSMsgType, web

CONTENT_INTENT = 1 << 15
INVALID_SESSION = '{"op": 9, "d": false}'


class Session:
    def __init__(self, identify):
        self.id = secrets.token_hex(8)
        self.shard, self.shards = identify.get("shard", (0, 1))
        self.intents = identify["intents"]
        self.sequence = 0
        self.sent = deque(maxlen=2000)
        self.connection = None

    def serves(self, guild):
        return (int(guild or 0) >> 22) % self.shards == self.shard

    async def dispatch(self, name, data):
        self.sequence += 1
        frame = json.dumps({"op": 0, "t": name, "s": self.sequence, "d": data})
        self.sent.append((self.sequence, frame))
        if self.connection:
            await self.connection.send(frame)


class Connection:
    """One WebSocket."""

    def __init__(self, request, timeout):
        self.request = request
        self.socket = web.WebSocketResponse(compress=False, receive_timeout=timeout)
        compressed = request.query.get("compress") == "zlib-stream"
        self.compressor = zlib.compressobj(1) if compressed else None
        self.silent = False

    async def send(self, frame):
        if self.silent:
            return
        with contextlib.suppress(ConnectionError):
            if self.compressor:
                data = self.compressor.compress(frame.encode())
                await self.socket.send_bytes(data + self.compressor.flush(zlib.Z_SYNC_FLUSH))
            else:
                await self.socket.send_str(frame)

    def disconnect(self):
        if self.request.transport:
            self.request.transport.close()


class Gateway:
    def __init__(self, discord):
        self.discord = discord
        self.heartbeat_ms = 1000  # Discord's is 41,250; this lets a silence be noticed in a test.
        self.sessions = {}
        self.connections = set()
        self.identify_times = []
        self.identify_close_code = None  # If set, every IDENTIFY is refused with this code.
        self.max_concurrency = 16
        self._bucket_times = {}

    async def dispatch(self, name, data, guild=None, without_content=None):
        for session in list(self.sessions.values()):
            if session.serves(guild):
                is_redacted = without_content and not session.intents & CONTENT_INTENT
                await session.dispatch(name, without_content() if is_redacted else data)

    def disconnect(self, *, resumable):
        for connection in self.connections:
            connection.disconnect()
        for session in self.sessions.values():
            session.connection = None
        if not resumable:
            self.sessions.clear()
        self.discord.changed()

    async def serve(self, request):
        connection, session = Connection(request, timeout=self.heartbeat_ms / 1000 + 10), None
        await connection.socket.prepare(request)
        self.connections.add(connection)
        try:
            await connection.send(
                json.dumps({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
            )
            async for frame in connection.socket:
                if frame.type != WSMsgType.TEXT or connection.silent:
                    continue
                packet = json.loads(frame.data)
                if packet["op"] == 1:
                    await connection.send('{"op": 11}')
                elif packet["op"] == 2:
                    session = await self._identify(connection, packet["d"])
                elif packet["op"] == 6:
                    session = await self._resume(connection, packet["d"])
                self.discord.changed()
        except TimeoutError:  # The bot is frozen: its heartbeats have stopped.
            connection.disconnect()
        finally:
            self.connections.discard(connection)
            if session and session.connection is connection:
                session.connection = None
                if connection.socket.close_code in (1000, 1001):
                    self.sessions.pop(session.id, None)
            self.discord.changed()
        return connection.socket

    async def _identify(self, connection, identify):
        discord = self.discord
        discord.requests["identify"] += 1
        session = Session(identify)
        self.identify_times.append(now := time.monotonic())
        bucket = session.shard % self.max_concurrency
        if discord.enforce_rates and now - self._bucket_times.get(bucket, -math.inf) < 5:
            discord.requests["limited"] += 1
            await connection.send(INVALID_SESSION)
            return None
        self._bucket_times[bucket] = now
        if self.identify_close_code:
            code = self.identify_close_code
        elif identify["token"] != discord.token:
            code = 4004
        elif session.intents & CONTENT_INTENT and not discord.content_intent:
            code = 4014
        elif session.shards < discord.shards:
            code = 4011
        else:
            code = None
        if code:
            await connection.socket.close(code=code)
            return None

        # Sessions that nobody came back for expire.
        self.sessions = {
            id: old
            for id, old in self.sessions.items()
            if old.connection or old.shard != session.shard
        }
        session.connection = connection
        guilds = [discord.guild] if session.serves(discord.guild) else []
        ready = {
            "v": 10,
            "user": discord.bot,
            "guilds": [{"id": id, "unavailable": True} for id in guilds],
            "session_id": session.id,
            "resume_gateway_url": discord.env["DISCORD_GATEWAY_URL"],
            "shard": [session.shard, session.shards],
            "application": {"id": discord.bot["id"], "flags": 0},
        }
        await session.dispatch("READY", ready)
        self.sessions[session.id] = session
        if guilds:
            await session.dispatch("GUILD_CREATE", discord.guild_payload())
        return session

    async def _resume(self, connection, resume):
        self.discord.requests["resume"] += 1
        session = self.sessions.get(resume["session_id"])
        seen = resume["seq"] or 0
        if not session or resume["token"] != self.discord.token or session.sent[0][0] > seen + 1:
            await connection.send(INVALID_SESSION)
            return None
        if seen > session.sequence:
            await connection.socket.close(code=4007)
            return None
        if session.connection:  # A session has one connection at a time.
            session.connection.disconnect()
        session.connection = None
        while seen < session.sequence:
            for sequence, frame in [sent for sent in session.sent if sent[0] > seen]:
                event = json.loads(frame)
                if interaction := self.discord.api.interactions.get(event["d"].get("token")):
                    interaction.is_replayed = True
                if event["t"] != "RESUMED":
                    await connection.send(frame)
                seen = sequence
        session.connection = connection
        await session.dispatch("RESUMED", {})
        return session
