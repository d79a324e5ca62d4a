"""What a Python flow's `Context` and tools need from the engine that runs it."""

import functools
import inspect
import opcode
import sys
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any, Protocol, cast

from msgspec import Struct

from hellig.actions import Request
from hellig.errors import FlowError
from hellig.runtime import Runtime
from hellig.values import File, Person

_GET_AWAITABLE = bytes([opcode.opmap["GET_AWAITABLE"]])


class StepResult(Struct):
    value: Any
    person_ids: Sequence[str]  # Who answered; nobody if a question's default applies.
    names: Sequence[str]

    @property
    def people(self) -> list[Person]:
        return [*map(Person, self.person_ids, self.names)]


class FlowHost(Protocol):
    runtime: Runtime
    run_id: str
    user: Person
    role_names: Collection[str]

    def time(self) -> float: ...

    def request_step(self, request: Request) -> Awaitable[StepResult]: ...

    def post_text(self, text: str, chat: str, id: str, only_to: str) -> str:
        """Post `text`, unless this replays a passed step. Return its key, or "" if it has none."""

    def edit_post(self, text: str, chat: str, id: str, key: str, only_to: str) -> str:
        """Edit the post `key`, or post anew if `key` is empty. Return the key."""

    def expect_await(self) -> Callable[[], None]:
        """Fail the run at its next step, unless the returned function is called first."""

    def watch_coroutine(self, coroutine: object, name: str, caller: FrameType) -> None:
        """Fail the run if the current statement of `caller` discards `coroutine` unawaited."""

    def register_class(self, annotation: Any) -> None: ...

    def create_error(self, message: str) -> FlowError:
        """Return an error that names the flow and its current line before `message`."""

    async def get_members(self, role: str) -> list[Person]: ...

    async def download_file(self, attachment: dict[str, Any], sender: str) -> File | None: ...


current_host: ContextVar[FlowHost | None] = ContextVar("hellig_flow_host", default=None)


def _awaits_call(frame: FrameType) -> bool:
    """Return whether `await` follows the frame's current call. Zeros are that call's caches."""
    start = frame.f_lasti + 2
    return frame.f_code.co_code[start : start + 16].lstrip(b"\0").startswith(_GET_AWAITABLE)


def require_await[F: Callable[..., Any]](function: F) -> F:
    """Make a call of the async `function` fail its run, if a flow discards the coroutine."""

    @functools.wraps(function)
    def create_coroutine(*args: Any, **kwargs: Any) -> Any:
        coroutine = function(*args, **kwargs)
        if (host := current_host.get()) and not _awaits_call(caller := sys._getframe(1)):
            host.watch_coroutine(coroutine, function.__name__, caller)
        return coroutine

    return cast(F, inspect.markcoroutinefunction(create_coroutine))
