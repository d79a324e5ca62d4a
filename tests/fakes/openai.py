"""A loopback Chat Completions and Responses server: scripted, and as strict as the providers.

    with FakeOpenAI() as model:
        os.environ.update(model.env)
        model.will("Hello!", calls(("add", {"a": 1})), error(429, code="insufficient_quota"))

It runs in a thread of its own, so blocking tests and other processes can use it.
"""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass, field, replace

import httpx2
from aiohttp import web

from tests.fakes import openai_responses
from tests.fakes.openai_rules import request_faults

KEY = "sk-test-0123456789abcdefghij"


@dataclass
class Answer:
    """A completion, sent whole or in chunks as the request asks."""

    text: str | None = None
    calls: tuple = ()  # (name, arguments) pairs.
    finish: str | None = "stop"
    refusal: str | None = None
    tokens: int | None = 100
    gate: threading.Event | None = None  # Stops after the first word until this is set.
    reasoning: str | None = None  # Must be sent back with `calls`, as DeepSeek requires.
    reasoning_tokens: int = 0  # Counted against the request's token cap.


@dataclass
class Raw:
    """A response, byte for byte. With `drop`, the connection breaks after the body."""

    body: str
    type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    drop: bool = False
    endless: bool = False  # Sends the body again and again.


def plan(*steps):
    """A reply holding `(op, args)` steps."""
    return json.dumps({"steps": [{"op": op, "args": args} for op, args in steps]})


def calls(*tool_calls, text=None, **fields):
    return Answer(text, tool_calls, "tool_calls", **fields)


def error(status, message="No.", headers=None, **fields):
    headers = {"x-should-retry": "false"} if headers is None else headers
    return Raw(
        json.dumps({"error": {"message": message, **fields}}), status=status, headers=headers
    )


def events(*chunks, drop=False):
    body = "".join(f"data: {c if isinstance(c, str) else json.dumps(c)}\n\n" for c in chunks)
    return Raw(body, "text/event-stream", drop=drop)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class LoopbackTransport(httpx2.AsyncHTTPTransport):
    """Delivers every request to `port` on 127.0.0.1, whatever host its URL names."""

    def __init__(self, port):
        super().__init__()
        self._port = port

    async def handle_async_request(self, request):
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
        return await super().handle_async_request(request)


class FakeOpenAI:
    def __init__(self):
        self.requests = []
        self.models = ["gpt-6-luna"]  # Or the `Raw` answer to a request for them.
        self.unsupported = set()  # Request fields to reject by name.
        self.reports_param = True  # Whether such an error has `param`.
        self._reasoning_by_call_id = {}
        self.waiting = threading.Event()  # Set when an answer has reached its gate.
        self.hung_up = threading.Event()  # Set when the client has left an unfinished answer.
        self._script = deque()

    def will(self, *answers):
        self._script += [Answer(a) if isinstance(a, str) else a for a in answers]

    def create_transport(self):
        return LoopbackTransport(self._runner.addresses[0][1])

    @property
    def env(self):
        return {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": self.url}

    def __enter__(self):
        app = web.Application(middlewares=[self._authorize], client_max_size=50_000_000)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/responses", self._complete)
        app.router.add_get("/v1/models", self._list)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, *exception):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    @web.middleware
    async def _authorize(self, request, handler):
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if given != KEY:
            refusal = error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
            return await self._raw(request, refusal)
        return await handler(request)

    async def _list(self, request):
        if isinstance(self.models, Raw):
            return await self._raw(request, self.models)
        return web.json_response({"object": "list", "data": [{"id": id} for id in self.models]})

    async def _complete(self, request):
        self.requests.append(body := await request.json())
        is_responses = request.path.endswith("/responses")
        answer = self._validate_request(body, is_responses) or self._pop_answer(body)
        try:
            if isinstance(answer, Raw):
                return await self._raw(request, answer)
            if is_responses:
                return await self._send_response(request, answer, body.get("stream"))
            for call in self._calls(answer):
                self._reasoning_by_call_id[call["id"]] = answer.reasoning
            if body.get("stream"):
                return await self._stream(request, answer, "stream_options" in body)
            return await self._whole(answer)
        except asyncio.CancelledError:
            self.hung_up.set()
            raise

    def _validate_request(self, body, is_responses):
        for name in sorted(self.unsupported & body.keys()):
            return error(400, "Unsupported parameter.", param=name if self.reports_param else None)
        if is_responses:
            for param, message in openai_responses.find_errors(body, self._reasoning_by_call_id):
                return error(400, message, param=param)
            return None
        for message in body["messages"]:
            for call in message.get("tool_calls", ()):
                expected = self._reasoning_by_call_id.get(call["id"])
                if expected and message.get("reasoning_content") != expected:
                    return error(400, "reasoning_content must be passed back.", param=None)
        faults = request_faults(body)
        return error(400, "; ".join(faults)) if faults else None

    def _pop_answer(self, body):
        answer = self._script.popleft() if self._script else error(500, "Nothing scripted.")
        names = body.keys() & {"max_tokens", "max_completion_tokens", "max_output_tokens"}
        if isinstance(answer, Answer) and any(body[n] <= answer.reasoning_tokens for n in names):
            return replace(answer, text=None, calls=(), finish="length")
        return answer

    async def _send_response(self, request, answer, is_streamed):
        number, tool_calls = len(self.requests), self._calls(answer)
        for call in tool_calls:
            self._reasoning_by_call_id[call["id"]] = answer.reasoning and f"rs_{number}"
        result = openai_responses.build_response(answer, tool_calls, number)
        if not is_streamed:
            await self._pass(answer.gate)
            return web.json_response(result)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send_events(*payloads):
            for event in payloads:
                await response.write(f"event: {event['type']}\n{events(event).body}".encode())

        first, *remaining = (answer.text or "").split(" ")
        initial = result | {"status": "in_progress", "output": [], "usage": None}
        await send_events({"type": "response.created", "response": initial})
        await send_events(openai_responses.create_text_delta(first))
        await self._pass(answer.gate)
        await send_events(
            *(openai_responses.create_text_delta(f" {word}") for word in remaining),
            *openai_responses.create_item_events(result["output"]),
            {"type": f"response.{result['status']}", "response": result},
        )
        return response

    async def _raw(self, request, raw):
        response = web.StreamResponse(status=raw.status, headers=raw.headers)
        response.content_type = raw.type
        await response.prepare(request)
        await response.write(raw.body.encode())
        while raw.endless:
            await asyncio.sleep(0.01)
            await response.write(raw.body.encode())
        if raw.drop:
            request.transport.close()
        return response

    async def _whole(self, answer):
        await self._pass(answer.gate)
        message = {"role": "assistant", "content": answer.text, "refusal": answer.refusal}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = self._calls(answer)
        choice = {"index": 0, "message": message, "finish_reason": answer.finish}
        completion = {"choices": [choice], "usage": _usage(answer)}
        return web.json_response(self._create_envelope("chat.completion") | completion)

    def _create_envelope(self, kind):
        id, model = f"chatcmpl-{len(self.requests)}", self.requests[-1].get("model")
        return {"id": id, "object": kind, "created": 1_800_000_000, "model": model}

    async def _stream(self, request, answer, with_usage):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        envelope = self._create_envelope("chat.completion.chunk")

        async def send(*chunks):
            chunks = [chunk if chunk == "[DONE]" else envelope | chunk for chunk in chunks]
            await response.write(events(*chunks).body.encode())

        await send(*(delta(reasoning_content=character) for character in answer.reasoning or ""))
        first, space, rest = (answer.text or "").partition(" ")
        await send(delta(role="assistant", content=None), delta(content=first))
        await self._pass(answer.gate)
        await send(*(delta(content=f" {word}") for word in rest.split(" ") if space))
        for index, call in enumerate(self._calls(answer)):
            text, call["function"]["arguments"] = call["function"]["arguments"], ""
            halves = [{"function": {"arguments": half}} for half in (text[:3], text[3:])]
            await send(*(delta(tool_calls=[{"index": index, **part}]) for part in [call, *halves]))
        await send(delta(refusal=answer.refusal), delta(answer.finish))
        if with_usage:
            await send({"choices": [], "usage": _usage(answer)})
        await send("[DONE]")
        return response

    def _calls(self, answer):
        return [
            {
                "id": f"call_{len(self.requests)}_{number}",
                "type": "function",
                "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
            }
            for number, (name, a) in enumerate(answer.calls)
        ]

    async def _pass(self, gate):
        while gate and not gate.is_set():
            self.waiting.set()
            await asyncio.sleep(0.005)


def _usage(answer):
    if answer.tokens:
        return {
            "prompt_tokens": answer.tokens - 1,
            "completion_tokens": 1,
            "total_tokens": answer.tokens,
        }
