"""Runs a program to its end in the calling thread, behind any two-method IO."""

import asyncio
import threading
from collections.abc import MutableMapping, Sequence
from typing import Any

from hellig.answers import BadAnswer, read_answer, read_field
from hellig.errors import RunError
from hellig.fields import Field, FormSchema, FormValidationError
from hellig.frame import Effect, Frame, RuntimeProtocol, call_with
from hellig.io import IO
from hellig.locales import translate
from hellig.questions import Question, with_choices
from hellig.text import literal


class _BackgroundLoop:
    """One loop for all async calls: a loop per call would break their reused connections."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():  # A fork keeps no threads.
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
                self._thread.start()
            return self._loop

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread


_background = _BackgroundLoop()


def call_now(effect: Effect) -> Any:
    return call_with(_background.get, effect, _background.is_current())


class BlockingFrame(Frame):
    def __init__(
        self,
        runtime: RuntimeProtocol,
        io: IO,
        scope: MutableMapping[str, Any],
        history: Sequence[dict[str, str]] = (),
    ) -> None:
        self.runtime, self.io, self.scope = runtime, io, scope
        self._history = history

    def ask(self, question: Question) -> Any:
        if question.role:
            raise RunError(
                translate(
                    "Only the role {role} may answer this, and nobody here holds a role.",
                    role=question.role,
                ),
                "Run the program in a Bot, or try it with `hellig chat`.",
            )
        if question.form:
            return self._ask_form(question.prompt, question.form)
        if question.type == "file":
            raise RunError(translate("I cannot receive a file here."), "Run the program in a Bot.")
        if not question.choices and not question.type:
            answer = self.io.ask(question.prompt)
            return literal(answer) if type(answer) is str else answer
        while True:
            try:
                prompt = with_choices(question.prompt, question.choices)
                return read_answer(question, self.io.ask(prompt))
            except BadAnswer as bad:
                self.io.say(bad.hint)

    def _ask_form(self, prompt: str, schema: FormSchema) -> Any:
        """Ask for each field, then for the invalid ones again. A blank answer skips a field."""
        if any(field.type == "file" and field.is_required for field in schema.fields):
            raise RunError(translate("I cannot receive a file here."), "Run the program in a Bot.")
        self.io.say(prompt)
        fields = [field for field in schema.fields if field.type != "file"]
        values: dict[str, Any] = {}
        errors: dict[str, str] = {}
        while True:
            for field in [field for field in fields if field.name in errors] or fields:
                values.pop(field.name, None)
                values |= self._ask_field(field)
            try:
                return schema.create_instance(values)
            except FormValidationError as error:
                self.io.say(literal(schema.format_errors(errors := error.errors)))

    def _ask_field(self, field: Field) -> dict[str, Any]:
        while True:
            text = self.io.ask(with_choices(literal(field.label), field.choices))
            if not (text.strip() or field.is_required):
                return {field.name: None} if field.is_nullable and not field.default else {}
            try:
                return {field.name: read_field(field, text)}
            except BadAnswer as error:
                self.io.say(error.hint)

    def perform(self, effect: Effect) -> Any:
        return call_now(effect)

    def on_loop(self) -> bool:
        return _background.is_current()

    async def history(self) -> list[dict[str, str]]:
        return list(self._history)
