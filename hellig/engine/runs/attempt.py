"""One attempt at one instruction of a program.

A step with no recorded outcome unwinds the instruction. Once the outcome is in the journal, the
instruction is repeated and gets further.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hellig.actions import Request, Say, compute_digest
from hellig.arguments import format_arguments
from hellig.engine import limits, subjects
from hellig.engine.app import App
from hellig.engine.platform import Platforms
from hellig.engine.runs import effects
from hellig.engine.runs.journal import OUTCOME_EVENTS, Outcome, get_discarded, is_match, load_result
from hellig.engine.runs.scope import IncompatibleStateError, RunScope
from hellig.errors import HaltError, RunError, WaitTimeoutError
from hellig.fields import RejectedForm
from hellig.form_results import create_result, iterate_attachments
from hellig.frame import Effect, Frame, active
from hellig.instructions import Instruction
from hellig.locales import translate
from hellig.questions import STARTER, Question
from hellig.state.runs import JournalEntry, Run
from hellig.state.values import ClassChangedError
from hellig.text import MASK, PLACEHOLDER
from hellig.tools import is_worth_recording
from hellig.values import Answers, File


# Not an Exception: a custom op's `except Exception` would swallow it.
class Unwind(BaseException):
    """Leaves the running instruction so that it can be repeated later."""


class Attempt(Frame):
    """It reads a run as it was when this was created, so it can execute in any thread."""

    def __init__(
        self,
        app: App,
        platforms: Platforms,
        run: Run,
        inherited: Mapping[str, bytes],
        instruction: Instruction,
        now: float,
    ) -> None:
        assert run.checkpoint
        self.runtime, self._app, self._platforms = app.runtime, app, platforms
        self.instruction, self.now = instruction, now
        self.id, self.starter, self.approver = run.id, run.starter, run.approver
        self.chat = f"{run.chat.partition(':')[0]}:{run.address.chat}"
        self.scope = self.variables = RunScope(app, run.variables, inherited, str)
        self._names = {
            "user": run.user_name if run.starter else "everyone",
            "channel": run.chat_name,
        }
        self._user = run.starter or run.user
        self._step_prefix = f"{run.checkpoint.instruction_count}."
        self._tainted = tuple(run.checkpoint.tainted)
        self._entries: dict[str, tuple[int, JournalEntry]] = {}
        self._sequence = run.checkpoint.sequence
        self.step_count = 0
        self._is_stopped = False
        self._failed_sequence: int | None = None
        self.outcome = Outcome()
        self.pause: Callable[[], bool] | None = None
        """Called in place of unwinding; it returns whether the op is to go on."""

    def add_entries(self, entries: list[JournalEntry]) -> None:
        """Take in the next entries of the journal."""
        discarded = get_discarded(entries)
        for sequence, entry in enumerate(entries, self._sequence):
            if entry.event in OUTCOME_EVENTS and sequence not in discarded:
                self._entries[entry.step_id] = sequence, entry
        self._sequence += len(entries)

    @property
    def sequence(self) -> int:
        return self._sequence

    def execute(self, *, is_inline: bool) -> Outcome:
        token = active.set(self)
        self.io, self.variables.get_display_name = _AttemptIO(self), self._get_display_name
        try:
            try:
                branch, is_finished = self.runtime.execute(self.instruction), False
            except HaltError:
                branch, is_finished = None, True
            if not self._is_stopped:
                if f"{self._step_prefix}{self.step_count}" in self._entries:
                    raise _create_mismatch_error("it ended early")
                outcome = self.outcome
                outcome.changes = self.variables.dump_changes(outcome.new_files, not is_inline)
                outcome.branch, outcome.is_finished = branch, is_finished
        except IncompatibleStateError as error:
            self.outcome = Outcome(suspension=str(error))
        except BaseException as error:
            if not self._is_stopped:
                self._stop(error)
        finally:
            active.reset(token)
            del self.io, self.variables.get_display_name  # Both refer back here.
        return self.outcome

    def _stop(self, error: BaseException) -> Unwind:
        outcome, self._is_stopped = self.outcome, True
        outcome.error, outcome.is_finished = error, True
        outcome.failed_sequence = self._failed_sequence
        return Unwind()

    def _find_entry(self, request: Request) -> JournalEntry | None:
        """Give `request` the next step id, and return its recorded outcome."""
        if self._is_stopped:
            raise Unwind
        request.step_id = f"{self._step_prefix}{self.step_count}"
        self.step_count += 1
        if self.step_count > limits.STEPS_PER_RUN:
            raise self._stop(
                RunError(
                    translate(
                        "I stopped after {count} steps in one run.",
                        count=f"{limits.STEPS_PER_RUN:,}",
                    )
                )
            )
        _, entry = self._entries.get(request.step_id, (0, None))
        if entry and not is_match(entry, request):
            how = f"it was at {entry.kind} {entry.name}, and now {request.kind} {request.name}"
            raise self._stop(_create_mismatch_error(how))
        return entry

    def _get_result(self, request: Request) -> Any:
        self._find_entry(request)
        while request.step_id not in self._entries:
            self.outcome.actions.append(request)
            if not (self.pause and self.pause()):
                self._is_stopped = True
                raise Unwind
        sequence, entry = self._entries[request.step_id]
        self._failed_sequence = None if entry.event == "completed" else sequence
        if request.question and request.question.by and entry.people:
            self.approver = entry.people[-1]
        try:
            return self._load_result(entry)
        except WaitTimeoutError as error:  # It ends the run, whatever a custom op catches.
            raise self._stop(error) from None

    def _load_result(self, entry: JournalEntry) -> Any:
        try:
            return load_result(entry, self._app.values)
        except ClassChangedError as error:
            variable = self.instruction.args.get("var")
            what = f"the variable {variable}" if variable else f"the result of {entry.name}"
            raise IncompatibleStateError(f"{what}: {error}") from None

    def say_only_to(self, person: str, text: str) -> None:
        if not (person := self._user if person == STARTER else person):
            raise RunError(
                translate("This message is only for its starter, but no person started it.")
            )
        self.say(text, person)

    def say(self, text: str, only_to: str = "") -> None:
        request = Request("say", "", compute_digest(getattr(text, "source", "") or text))
        if self._find_entry(request) is None:
            self.outcome.actions.append(Say(text, only_to=only_to))
            entry = JournalEntry(request.step_id, "completed", self.now, "say", "", request.digest)
            self.outcome.entries.append(entry)

    def record_value[T](self, compute: Callable[[], T]) -> T:
        step_id = f"{self._step_prefix}{self.step_count}.arguments"
        _, entry = self._entries.get(step_id, (0, None))
        value = compute()
        if not is_worth_recording(value):
            return value
        if entry is None:
            try:
                self._app.values.register([*map(type, value.values())])  # type: ignore[attr-defined]
                result = self._app.dump_value(value, subjects.ARGUMENTS, self.outcome.new_files)
            except RunError:  # Such a value is converted anew, and must come out the same.
                return value
            entry = JournalEntry(step_id, "completed", self.now, "arguments", result=result)
            self.outcome.entries.append(entry)
        recorded: T = self._load_result(entry)
        return recorded

    def perform(self, effect: Effect) -> Any:
        request = Request.from_effect(effect)
        if self._tainted and effect.kind == "tool":
            request.label = format_arguments(self._mask_arguments(effect.arguments))
        return self._get_result(request)

    def _mask_arguments(self, described: Mapping[str, str]) -> dict[str, str]:
        """Mask each argument that a private answer may have reached."""
        templates = self.instruction.args.get("kwargs", {}) if self.instruction.op == "tool" else {}
        return {
            name: text
            if name in templates and not reads_any(templates[name], self._tainted)
            else MASK
            for name, text in described.items()
        }

    def on_loop(self) -> bool:
        return False

    def ask(self, question: Question) -> Any:
        if (question.role or question.is_private) and question.var:
            self.outcome.unmerged += (str(question.var),)
        if question.is_private:
            self.outcome.private_names += (str(question.var),)
        digest = compute_digest("\0".join([question.prompt, question.type, *question.choices]))
        label = question.prompt
        if question.approves:
            label = format_arguments(
                self._mask_arguments(question.approves[1])
                if self._tainted
                else question.approves[1]
            )
        while True:
            request = Request("ask", str(question.each or question.by), digest, label, "", question)
            answer = self._get_result(request)
            if question.each:
                return self._collect_answers(question, answer)
            if (question.type != "file" and not question.form) or not isinstance(answer, dict):
                return answer
            sender = next(iter(self._entries[request.step_id][1].people), self.chat)
            if question.form:
                result = self._create_form_result(question, sender, answer)
                if not isinstance(result, RejectedForm):
                    return result
                question = dataclasses.replace(question, rejected=result)
                continue
            if file := self._download(sender, answer):
                return file
            self.say(translate("I could not fetch that file. Please send it again."))

    def _collect_answers(self, question: Question, given: dict[str, tuple[str, Any]]) -> Answers:
        answers, names = {}, {}
        for person, (name, value) in given.items():
            names[person] = name or self.perform(
                effects.create_name_lookup(self._platforms, person)
            )
            is_file = question.type == "file" and isinstance(value, dict)
            answers[person] = self._download(person, value) if is_file else value
            if question.form and isinstance(value, dict):
                result = self._create_form_result(question, person, value)
                answers[person] = None if isinstance(result, RejectedForm) else result
        return Answers(answers, names)

    def _create_form_result(self, question: Question, person: str, answer: dict[str, Any]) -> Any:
        assert question.form
        files = [self._download(person, x) for x in iterate_attachments(question.form, answer)]
        return create_result(question.form, answer, files, person)

    def _download(self, sender: str, described: dict[str, Any]) -> File | None:
        file: File | None = self.perform(
            effects.create_download(self._platforms, sender, described)
        )
        return file

    def _get_display_name(self, which: str) -> str:
        if known := self._names[which]:
            return known
        id, is_chat = (self.starter, False) if which == "user" else (self.chat, True)
        return str(self.perform(effects.create_name_lookup(self._platforms, id, is_chat=is_chat)))


class _AttemptIO:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def say(self, text: str) -> None:
        self._attempt.say(text if isinstance(text, str) else str(text))

    def ask(self, prompt: str) -> str:
        answer: str = self._attempt.ask(Question(prompt))
        return answer


def reads_any(template: object, names: Collection[str]) -> bool:
    return any(name in names for name in PLACEHOLDER.findall(str(template)))


def _create_mismatch_error(how: str) -> RunError:
    return RunError(
        translate(
            "I cannot go on, because this step has changed since it began. Please start again."
        ),
        f"The repeat differs from the record: {how}. Either the code changed, or the op reads a "
        "clock or other outside state; wrap that in self.once(...).",
    )
