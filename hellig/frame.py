"""What a running program sees: its IO, its variables, and who carries out its effects."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from hellig.instructions import Instruction
from hellig.io import IO
from hellig.questions import Question
from hellig.values import File


class RuntimeProtocol(Protocol):
    """The part of `Runtime` that code inside a run uses."""

    @property
    def tools(self) -> MutableMapping[str, Callable[..., Any]]: ...

    @property
    def agents(self) -> Mapping[str, Any]: ...

    def execute(self, instruction: Instruction) -> str | None: ...

    def once[T](self, fn: Callable[[], T]) -> T: ...


@dataclass(slots=True)
class Effect:
    """A call whose result a `Bot` records, so that repeating the instruction does not repeat it."""

    kind: str  # "tool", "agent", "model", "once", ...
    name: str
    text: str  # With kind and name, this must be the same on every repeat.
    call: Callable[[], Any]
    blocks: bool  # False if `call` only makes a coroutine or an async iterator.
    retry_safe: bool  # May be called again after a crash.
    arguments: Mapping[str, str] = frozendict()  # A tool's, from `describe_arguments`.
    retries: int = 0  # How often it is repeated after it raises.
    timeout: float | None = None


def blocks(function: Any) -> bool:
    """Say whether calling `function` may take time, so that it needs a thread."""
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    if code and code.co_flags & inspect.CO_COROUTINE:
        return False
    return not any(
        inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f)
        for f in (function, type(function).__call__)
    )


class Frame(ABC):
    """The run in progress. `current_run()` returns it inside a tool, agent, compiler or op."""

    runtime: RuntimeProtocol
    io: IO
    scope: MutableMapping[str, Any]
    id = ""
    chat = ""
    starter = ""
    """The person id of whoever started the run."""
    approver = ""
    """The person id of whoever last answered a `by` question or an approval."""

    @abstractmethod
    def ask(self, question: Question) -> Any:
        """Return a valid answer."""

    @abstractmethod
    def perform(self, effect: Effect) -> Any:
        """Return the effect's result. Code that is itself async gets an awaitable to await."""

    @abstractmethod
    def on_loop(self) -> bool:
        """Say whether the caller is async code inside an effect, which must not block."""

    def say_only_to(self, person: str, text: str) -> None:
        """Show `text` to one person. A frame without a chat has only one reader."""
        self.io.say(text)

    def record_value[T](self, compute: Callable[[], T]) -> T:
        """Return `compute()`. A durable frame records the result and returns it on each replay."""
        return compute()

    async def history(self) -> list[dict[str, str]]:
        """Return the thread's recent `{"role", "content"}` entries, up to this moment."""
        return []

    async def images(self) -> list[File]:
        """Return the images attached to the message that started the run."""
        return []

    async def tokens_today(self) -> int:
        """Return the model tokens that the starter has used since midnight UTC."""
        return 0

    async def spend(self, tokens: int) -> None:  # noqa: B027
        """Record model tokens against this run and its starter."""

    def preview(self, text: str) -> None:  # noqa: B027
        """Offer a reply's text so far; it streams into the chat if the next step says it."""


active: ContextVar[Frame | None] = ContextVar("hellig_frame", default=None)


def current_run() -> Frame:
    """Return the run in progress, with its `id`, `chat`, `starter` and `approver`."""
    frame = active.get()
    if frame is None:
        raise RuntimeError("No run is in progress. Call current_run() in a tool, agent or op.")
    return frame


def finishes_blocking(effect: Effect) -> Any:
    """Call an effect, and join the text that an agent's generator yields."""
    result = effect.call()
    if effect.kind != "agent" or not isinstance(result, Iterator):
        return result
    reply = _ReplyBuffer()
    for piece in result:
        reply.add(piece)
    return reply.text


def is_pending(effect: Effect, result: Any) -> bool:
    return inspect.isawaitable(result) or (
        effect.kind == "agent" and isinstance(result, AsyncIterator)
    )


async def settle(effect: Effect, result: Any) -> Any:
    """Await a pending result, and join the text that an agent's async generator yields."""
    if inspect.isawaitable(result):
        result = await result
    if effect.kind != "agent" or not isinstance(result, AsyncIterator):
        return result
    reply = _ReplyBuffer()
    async for piece in result:
        reply.add(piece)
    return reply.text


def call_with(loop: Callable[[], asyncio.AbstractEventLoop], effect: Effect, on_loop: bool) -> Any:
    """Call an effect now, running its async part on `loop`."""
    result = finishes_blocking(effect)
    if not is_pending(effect, result):
        return result
    if on_loop:
        return settle(effect, result)
    return asyncio.run_coroutine_threadsafe(settle(effect, result), loop()).result()


class _ReplyBuffer:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._pending_size = self._size = 0

    @property
    def text(self) -> str:
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def add(self, piece: str | None) -> None:
        self._pieces.append(piece := piece or "")
        self._size += len(piece)
        self._pending_size += len(piece)
        # Joining after every piece of a long reply would take quadratic time.
        if self._pending_size > self._size // 200 and (frame := active.get()):
            self._pending_size = 0
            frame.preview(self.text)
