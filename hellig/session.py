"""A conversation: a compiler, a runtime, and the turns taken so far."""

import copy
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hellig.compiler import Compiler, StubCompiler
from hellig.frame import Effect, blocks
from hellig.instructions import Program
from hellig.io import IO
from hellig.runtime import Runtime

HISTORY_TURNS = 10
HISTORY_ENTRIES = 40
HISTORY_ENTRY_CHARACTERS = 4000


@dataclass
class Turn:
    user: str
    program: Program
    scope: dict[str, Any]
    said: list[dict[str, str]] = field(default_factory=list, compare=False, repr=False)
    """The posts and answers that followed the request."""


@dataclass
class Session:
    compiler: Compiler = field(default_factory=StubCompiler)
    runtime: Runtime = field(default_factory=Runtime)
    history: list[Turn] = field(default_factory=list)

    @property
    def scope(self) -> MutableMapping[str, Any]:
        return self.runtime.scope

    def turn(self, text: str) -> Turn:
        """Compile `text`, run it, and add the turn to `history`."""
        turns = self.history[-HISTORY_TURNS:]
        history = recent(e for turn in turns for e in (entry("user", turn.user), *turn.said))
        with self.runtime.running(history) as frame:
            io = frame.io
            context = {"history": history, "variables": list(frame.scope), "flows": {}}
            program = frame.perform(compiling(self.compiler, text, context))
            frame.io = recorder = _Recorder(io)
            try:
                self.runtime.run(program)
            finally:
                frame.io = io
            turn = Turn(text, program, _snapshot(frame.scope), recent(recorder.said))
        self.history.append(turn)
        return turn


def compiling(compiler: Compiler, text: str, context: dict[str, Any]) -> Effect:
    call = partial(compiler.compile, text, context)
    return Effect("compile", "", "", call, blocks(compiler.compile), retry_safe=True)


def entry(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": str(content)[:HISTORY_ENTRY_CHARACTERS]}


def recent(entries: Iterable[dict[str, str]]) -> list[dict[str, str]]:
    return list(entries)[-HISTORY_ENTRIES:]


def _snapshot(scope: Mapping[str, Any]) -> dict[str, Any]:
    snapshot = dict(scope)
    for name, value in snapshot.items():
        if not isinstance(value, str | int | float):
            try:
                snapshot[name] = copy.deepcopy(value)
            except TypeError:  # A lock or a connection cannot be copied, so it is shared.
                continue
    return snapshot


class _Recorder:
    """Passes everything to the real IO, and notes what was said."""

    def __init__(self, io: IO) -> None:
        self._io = io
        self.said: list[dict[str, str]] = []

    def say(self, text: str) -> None:
        self._io.say(text)
        self.said.append(entry("assistant", text))

    def ask(self, prompt: str) -> str:
        answer = self._io.ask(prompt)
        self.said += [entry("assistant", prompt), entry("user", answer)]
        return answer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._io, name)
