"""A conversation in a thread, with a restart and a click, against simcord.

simcord runs in process, so a loopback server relays its REST routes and its events unchanged.
"""

import asyncio
import json

import discord as sdk
import simcord
from aiohttp import web
from simcord.backend.errors import BackendError
from simcord.http import router

from tests.fakes.discord import FakeDiscord
from tests.smoke.conftest import wait_for_post


class Relay(FakeDiscord):
    """Keeps the loopback gateway's handshake; all else comes from simcord."""

    def __init__(self):
        super().__init__()
        self.api.routes = lambda: [
            web.get("/api/v10/gateway/bot", self._gateway),
            web.route("*", "/api/v10/{path:.*}", self._request),
        ]
        self.backend = None
        self.events = asyncio.Queue()

    async def relay_events(self):
        self.backend.subscribers.append(
            lambda name, data: self.events.put_nowait((name, json.loads(json.dumps(data))))
        )
        while True:
            await self.gateway.dispatch(*await self.events.get())

    async def _gateway(self, request):
        return web.json_response(await self.api.gateway(request))

    async def _request(self, request):
        path = "/" + request.match_info["path"]
        body = await request.json() if request.can_read_body else None
        try:
            answer = router.dispatch(
                self.backend, request.method, path, json=body, params=dict(request.query)
            )
        except BackendError as error:
            return web.json_response(error.to_json(), status=error.status)
        finally:
            self.requests[request.method, path.rpartition("/")[2]] += 1
            self.changed()
        return web.json_response(answer)


async def test_a_conversation_in_a_thread(serve):
    async with (
        Relay() as relay,
        simcord.run(sdk.Client(intents=sdk.Intents.all())) as world,
    ):
        guild = world.create_guild()
        channel = guild.create_text_channel("ops")
        ada = guild.add_member(world.create_user("ada"))
        relay.backend, me = world.backend, world.backend.bot_user.id

        async def posts():
            messages = (message for thread in channel.threads for message in thread.history())
            return [{"text": message.content} for message in messages if message.author.id == me]

        relaying = asyncio.create_task(relay.relay_events())
        try:
            async with serve(relay.env):
                await ada.send(channel, f"<@{me}> intro")
                await wait_for_post(posts, "Name?")
            (thread,) = channel.threads
            await ada.send(thread, "Ada")  # Sent while the bot is down.
            async with serve(relay.env):
                await wait_for_post(posts, "City?")
                await ada.click(thread.last_message, label="Oslo")
                await wait_for_post(posts, "Ada lives in Oslo.")
                assert len(await posts()) == 3
        finally:
            relaying.cancel()
