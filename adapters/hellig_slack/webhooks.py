"""Events, interactions and commands by HTTP."""

import asyncio
import json
import logging
from contextlib import suppress

from aiohttp import web
from slack_bolt.request.async_request import AsyncBoltRequest
from slack_sdk.signature import SignatureVerifier

from hellig_slack.api import Json
from hellig_slack.dispatcher import Dispatcher

log = logging.getLogger("hellig.slack")


class Endpoint:
    def __init__(self, dispatcher: Dispatcher, signing_secret: str, ready: asyncio.Event) -> None:
        self._dispatcher = dispatcher
        self._verifier = SignatureVerifier(signing_secret)
        self._ready = ready

    async def handle_request(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if is_form and b"ssl_check=1" in body.split(b"&"):  # Slack's certificate check is unsigned.
            return web.Response()
        try:
            # This also refuses a replay that is five minutes old. The engine drops earlier ones.
            is_authentic = self._verifier.is_valid_request(body, request.headers)
        except OverflowError:  # The timestamp exceeds a float's range.
            is_authentic = False
        if not is_authentic:
            return web.Response(status=401, text="bad signature")
        try:
            payload = AsyncBoltRequest(body=body.decode(), headers=dict(request.headers)).body
            if payload.get("type") == "url_verification":
                return web.json_response({"challenge": payload["challenge"]})
            if not self._ready.is_set():
                return web.Response(status=503, text="starting")
            is_relevant = self._dispatcher.is_relevant(payload)
        except ValueError, KeyError, TypeError, AttributeError:
            return web.Response(status=400, text="not a Slack payload")
        response = web.Response()

        async def acknowledge(body: Json | None = None) -> None:
            if body:
                response.content_type, response.text = "application/json", json.dumps(body)
            with suppress(ConnectionError):  # Slack stopped waiting, and will deliver it again.
                await response.prepare(request)
                await response.write_eof()

        try:
            if is_relevant:
                await self._dispatcher.dispatch(payload, acknowledge)
        except Exception as error:
            log.warning("slack: an event was not stored, so not acknowledged: %r", error)
            return web.Response(status=503, text="not stored")
        return response
