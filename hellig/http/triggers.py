"""`POST /flows/NAME` and `POST /signals/NAME`: CI or an alert starts a flow, or signals one."""

import codecs
import hmac
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from hellig.chat import RetryLater
from hellig.engine import limits
from hellig.engine.dispatch.signals import QueueFullError
from hellig.engine.observer import log
from hellig.engine.service.triggers import Triggers
from hellig.flows import Flows
from hellig.secrets import redact

_LONGEST_CHAT = 200
_SHORTEST_GOOD_TOKEN = 16
_SIGNAL_EXAMPLE = '{"key": "incident-7", "value": "fixed"}'
_EXAMPLE = '{"chat": "slack:C123", "values": {"service": "shop"}}'


class TriggerRoutes:
    """Each answers 202 once its request is stored, or 200 if its key has been used before."""

    def __init__(self, triggers: Triggers, flows: Flows, token: str) -> None:
        if len(token) < _SHORTEST_GOOD_TOKEN:
            log.warning("HELLIG_HTTP_TOKEN is easy to guess. Make one with: openssl rand -hex 32")
        self._triggers, self._flows, self._token = triggers, flows, _bytes(token)

    async def start_flow(self, request: web.Request) -> web.Response:
        async def start(name: str) -> bool:
            if name not in self._flows:
                raise KeyError(f"There is no such flow. The flows are: {', '.join(self._flows)}.")
            return await self._triggers.start_flow(name, *await _read_start(request))

        return await self._handle(request, start, "started")

    async def send_signal(self, request: web.Request) -> web.Response:
        async def send(name: str) -> bool:
            body = await _read_object(request, _SIGNAL_EXAMPLE)
            key, value = body.pop("key", None), body.pop("value", None)
            if body or type(key) not in (str, int, type(None)):
                raise ValueError(
                    f'The signal {name[:100]} takes only "key", a string or a whole number, and '
                    f'"value", as in {_SIGNAL_EXAMPLE}.'
                )
            once = _read_idempotency_key(request)
            return await self._triggers.send_signal(name, "" if key is None else key, value, once)

        return await self._handle(request, send, "sent")

    async def _handle(
        self, request: web.Request, store: Callable[[str], Awaitable[bool]], field: str
    ) -> web.Response:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if (
            not hmac.compare_digest(_bytes(given.strip()), self._token)
            or scheme.lower() != "bearer"
        ):
            advice = "Send the header Authorization: Bearer, followed by HELLIG_HTTP_TOKEN's value."
            return _refusal(401, advice, {"WWW-Authenticate": "Bearer"})
        try:
            is_new = await store(name := request.match_info["name"])
        except KeyError as error:
            return _refusal(404, error.args[0])
        except QueueFullError as error:
            return _refusal(429, str(error), {"Retry-After": "30"})
        except ValueError as error:
            return _refusal(400, str(error))
        except (RetryLater, OSError) as error:
            log.warning("Could not look up the chat to start %s in: %r", name, error)
            return _refusal(503, "The platform did not answer. Try again.", {"Retry-After": "5"})
        return web.json_response({field: is_new}, status=202 if is_new else 200)


async def _read_object(request: web.Request, example: str) -> dict[str, Any]:
    raw = (await request.read()).removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(raw.strip() or b"{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Send a JSON object in UTF-8, such as {example}. {error}.") from None


def _read_idempotency_key(request: web.Request, default: str = "") -> str | None:
    # An empty key is an unset variable in a script; taken as a key, it would drop later requests.
    key = request.headers.get("Idempotency-Key") or default
    if not key.isprintable():
        raise ValueError("The idempotency key must be printable text.")
    return key or None


async def _read_start(request: web.Request) -> tuple[str, str | None, dict[str, Any]]:
    """Return the chat, the idempotency key and the values, or raise `ValueError`."""
    body = await _read_object(request, _EXAMPLE)
    # Alerting tools fix the body but not the URL, and their own "chat" must not redirect a flow.
    in_body = body.pop("chat", None)
    chat = request.query.get("chat", in_body)
    if not isinstance(chat, str) or len(chat) > _LONGEST_CHAT or not chat.isprintable():
        raise ValueError(f'"chat" must be the id of a chat or a person, as in {_EXAMPLE}.')
    key = body.pop("key", None)
    if type(key) not in (str, int, type(None)):
        raise ValueError('"key" must be a string or a whole number.')
    nested = body.pop("values", None)
    if not isinstance(nested, dict | None):
        raise ValueError(f'"values" must be an object, as in {_EXAMPLE}.')
    values = body | (nested or {})
    if len(values) > limits.SCOPE_VARIABLES:
        raise ValueError(f"Send at most {limits.SCOPE_VARIABLES} values.")
    return chat, _read_idempotency_key(request, "" if key is None else str(key)), values


def _bytes(token: str) -> bytes:
    return token.encode(errors="surrogateescape")


def _refusal(status: int, text: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"error": redact(text)}, status=status, headers=headers)
