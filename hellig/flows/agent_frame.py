"""Lets a Python flow run an agent, whose code is synchronous, one step at a time."""

import dataclasses
from collections.abc import Callable
from typing import Any

from hellig.flows.host import FlowHost
from hellig.frame import Effect, Frame
from hellig.questions import Question
from hellig.tools import is_worth_recording


class Unwind(BaseException):
    def __init__(self, pending: Effect | Question) -> None:
        self.pending = pending


@dataclasses.dataclass(slots=True)
class Raised:
    error: Exception


class AgentFrame(Frame):
    """Gives an agent the outcomes of its steps so far, and unwinds it at the next one."""

    def __init__(self, host: FlowHost) -> None:
        self.runtime, self.id, self.starter = host.runtime, host.run_id, host.user.id
        self.io, self.scope, self._host = self, {}, host
        self.outcomes: list[Any] = []
        self.index = 0

    def _get_outcome(self, pending: Effect | Question) -> Any:
        if self.index == len(self.outcomes):
            raise Unwind(pending)
        outcome, self.index = self.outcomes[self.index], self.index + 1
        if isinstance(outcome, Raised):
            raise outcome.error
        return outcome

    def say(self, text: str) -> None:
        if self.index == len(self.outcomes):
            self.outcomes.append(self._host.post_text(text, "", text, ""))
        self.index += 1

    def ask(self, question: Question | str) -> Any:
        return self._get_outcome(Question(question) if isinstance(question, str) else question)

    def perform(self, effect: Effect) -> Any:
        return self._get_outcome(effect)

    def record_value[T](self, compute: Callable[[], T]) -> T:
        if not is_worth_recording(value := compute()):
            return value

        async def get_value() -> T:
            return value

        recorded: T = self.perform(Effect("arguments", "", "", get_value, False, retry_safe=True))
        return recorded

    def on_loop(self) -> bool:
        return False
