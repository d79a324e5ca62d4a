"""Stands in for the server behind every `hellig.llm` compiler and agent."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any, Self
from unittest import mock

lazy from pydantic import TypeAdapter

from hellig.instructions import Instruction
from hellig.llm.failures import ModelError
from hellig.llm.model import Model
from hellig.llm.replies import Json, Reply, ToolCall
from hellig.syntax import parse_program


@dataclasses.dataclass(frozen=True, slots=True)
class _ScriptEntry:
    """What a compiler gets, and what an agent gets. With neither, the call fails."""

    method: str
    plan: Sequence[Any] | None = None
    reply: Reply | None = None


class ScriptedModel:
    """Each method scripts one model call, in order. A call with no script fails the test."""

    def __init__(self) -> None:
        self.requests: list[list[Json]] = []
        """The messages of each call so far, as `{"role", "content"}` dicts."""
        self._script: collections.deque[_ScriptEntry] = collections.deque()
        self._unexpected_calls: list[str] = []

    def replies(self, text: str) -> Self:
        """An agent replies with this. A compiler plans to say it."""
        return self._add(_ScriptEntry("replies", [{"say": text}], {"text": text, "calls": []}))

    def plans(self, steps: str | Sequence[Json]) -> Self:
        """A compiler gets this plan, in the line syntax or as a model's JSON, and checks it."""
        return self._add(
            _ScriptEntry("plans", parse_program(steps) if isinstance(steps, str) else steps)
        )

    def calls(self, tool: str, /, **arguments: Any) -> Self:
        """An agent calls this tool, and then needs another scripted call."""
        encoded = TypeAdapter(Json).dump_json(arguments).decode()  # Dates and enums too.
        id = f"call_{len(self.requests) + len(self._script)}"
        call = ToolCall(id=id, name=tool, arguments=encoded, extra=None)
        return self._add(_ScriptEntry("calls", reply={"text": "", "calls": [call]}))

    def fails(self) -> Self:
        """The server cannot be reached."""
        return self._add(_ScriptEntry("fails"))

    def _add(self, scripted: _ScriptEntry) -> Self:
        self._script.append(scripted)
        return self

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        # On the class, since the app's compiler and agents made their models long ago.
        with mock.patch.object(Model, "complete", self._complete):
            yield

    def raise_surprises(self) -> None:
        __tracebackhide__ = True
        failures, self._unexpected_calls = self._unexpected_calls, []
        if failures:
            raise AssertionError(failures[0])

    async def _complete(
        self,
        messages: list[Json],
        *,
        schema: Json | None = None,
        **_: Any,
    ) -> Reply:
        self.requests.append(messages)
        scripted = self._script.popleft() if self._script else None
        if scripted and schema and scripted.plan is not None:
            plan = json.dumps({"steps": scripted.plan}, default=_encode_step)
            return {"text": plan, "calls": []}
        if scripted and not schema and scripted.reply:
            return scripted.reply
        if not scripted or scripted.method != "fails":
            caller, method = ("The compiler", "plans") if schema else ("An agent", "replies")
            found = f"{scripted.method}() next in the script" if scripted else "no script"
            self._unexpected_calls.append(
                f"{caller} called the model, and found {found}. Before this step, add "
                f"chat.model.{method}(...). The model was told: {messages[-1]['content']!r:.500}"
            )
        raise ModelError("unreachable", "The test's model is scripted.")


def _encode_step(step: Instruction) -> Json:
    return {"op": step.op, "args": step.args}
