"""Drives a run that follows a `Program`, one instruction at a time, from its checkpoint."""

import functools
from dataclasses import dataclass

from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace

from hellig.actions import Request
from hellig.cursor import Cursor
from hellig.engine import limits, subjects
from hellig.engine.app import App
from hellig.engine.batch import Batch
from hellig.engine.runs import history
from hellig.engine.runs.attempt import Attempt, reads_any
from hellig.engine.runs.journal import Outcome, get_discarded, load_result
from hellig.engine.runs.variables import LOST_STATE_NOTICE, Scopes, get_owner
from hellig.errors import RunError
from hellig.flows import Flow
from hellig.instructions import Instruction, Program, from_data, to_data
from hellig.locales import translate
from hellig.questions import ANYONE, STARTER, Question
from hellig.session import compiling
from hellig.state.runs import JournalEntry, Run
from hellig.state.scopes import DELETED, RunInput
from hellig.values import File

COMPILE_STEP = "compile"

_CACHED_INPUT_BYTES = 4_000_000
_PLAIN_ASK_ARGUMENTS = {"prompt", "var", "choices", "type", "by", "timeout", "remind", "default"}
_PLAIN_ASK_TYPES = (None, "int", "float", "date", "email")


@dataclass(slots=True)
class LoadedProgram:
    """A program that its runs share, and never change."""

    steps: list[Instruction]
    constant_requests: dict[int, Request]  # By the id() of an `ask` that reads no variable.
    plain_variables: dict[int, str]  # By the id() of an `ask`; "" unless `bind_answer` applies.


class LoadedInput(Struct, gc=False):
    stored: RunInput
    inherited: dict[str, bytes]
    program: LoadedProgram


def _weigh_input(loaded: LoadedInput) -> int:
    size = 2_000 + len(loaded.stored.program) + sum(map(len, loaded.inherited.values()))
    return min(size, _CACHED_INPUT_BYTES // 4)


def dump_program(app: App, program: Program, new_files: list[File]) -> bytes:
    if not isinstance(program, Program):
        raise TypeError(f"A compiler must return a Program, not {type(program).__name__}.")
    return app.dump_value(to_data(program.instructions), subjects.PROGRAM, new_files)


class ProgramDriver:
    def __init__(self, app: App) -> None:
        self._app, self.scopes = app, Scopes()
        self._inputs = FIFOCache[str, LoadedInput](_CACHED_INPUT_BYTES, _weigh_input)
        self._flow_programs: dict[str, bytes] = {}
        self._load_small = functools.lru_cache(maxsize=64)(self._load_program)
        self._load_large = functools.lru_cache(maxsize=4)(self._load_program)
        self.inline_ops = app.runtime.get_inline_ops()

    def _load_program(self, blob: bytes) -> LoadedProgram:
        return LoadedProgram(from_data(self._app.values.load(blob)), {}, {})

    def dump_flow(self, flow: Flow, answers: dict[str, str]) -> bytes:
        if answers:  # Answers that are given ahead change the program.
            return dump_program(self._app, flow.program("", answers), [])
        if flow.name not in self._flow_programs:
            self._flow_programs[flow.name] = dump_program(self._app, flow.program(""), [])
        return self._flow_programs[flow.name]

    def begin(self, batch: Batch, run: Run, program: bytes) -> None:
        """Give a run its program, and a copy of the variables that it may see."""
        assert run.checkpoint
        run.checkpoint.path, run.checkpoint.sequence = [0], run.journal_length
        self._inputs.pop(run.id, None)  # A rolled-back batch may have left one.
        batch.unit.inputs.add((run.id,), self.scopes.create_input(batch.unit, run, program))

    def load_input(self, batch: Batch, run: Run) -> LoadedInput:
        try:
            return self._inputs[run.id]
        except KeyError:
            pass
        if (stored := batch.unit.inputs.get(run.id)) is None:
            raise RunError(translate(LOST_STATE_NOTICE))
        inherited = self._load_inherited(batch, stored)
        load = self._load_large if len(stored.program) > 50_000 else self._load_small
        loaded = self._inputs[run.id] = LoadedInput(stored, inherited, load(stored.program))
        return loaded

    def _load_inherited(self, batch: Batch, stored: RunInput) -> dict[str, bytes]:
        return self._app.defaults | self.scopes.load_inherited(batch.unit, stored)

    def find_program(self, batch: Batch, run: Run) -> bytes:
        loaded = self._inputs.get(run.id)
        stored = loaded.stored if loaded else batch.unit.inputs.get(run.id)
        return stored.program if stored else b""

    def forget_input(self, run: Run) -> RunInput | None:
        loaded = self._inputs.pop(run.id, None)
        return loaded.stored if loaded else None

    def compile(self, batch: Batch, run: Run) -> Outcome | None:
        """Begin the run if its program is compiled, or else request that it be compiled."""
        app = self._app
        if program := self._find_compiled(batch, run):
            self.begin(batch, run, program)
            return None
        if app.compiler is None:
            raise RunError(
                translate("I can no longer plan this request."), "The Bot has no compiler."
            )
        current = self.scopes.create_input(batch.unit, run, b"")
        variables = self._load_inherited(batch, current)
        may_start = functools.partial(app.access.may_start, run.starter, resolved=run.starter_roles)
        context = {
            "history": history.read_history(batch.unit, run, thread_only=False),
            "variables": list(variables),
            "flows": app.flows.filter(may_start),
            "quote": run.quote,
        }
        effect = compiling(app.compiler, run.source, context)
        return Outcome(
            [Request(effect.kind, effect=effect, step_id=COMPILE_STEP)], inherited=variables
        )

    def _find_compiled(self, batch: Batch, run: Run) -> bytes | None:
        """Return the program that the compiler returned, or raise the error that it recorded."""
        entries = batch.unit.read_journal(run)
        for sequence, entry in enumerate(entries):
            if entry.event == "completed" and entry.result:
                return entry.result
            if entry.step_id == COMPILE_STEP and sequence not in get_discarded(entries):
                load_result(entry, self._app.values)
        return None

    def get_cursor(self, batch: Batch, run: Run) -> Cursor:
        assert run.checkpoint
        return Cursor(self.load_input(batch, run).program.steps, run.checkpoint.path)

    def create_attempt(self, batch: Batch, run: Run, instruction: Instruction) -> Attempt:
        assert run.checkpoint
        app = self._app
        if instruction.op == "tool" or instruction.op not in self.inline_ops:
            # Runs share their program, so the app's code gets arguments of its own to change.
            instruction = Instruction(
                instruction.op, app.values.load(app.values.dump(instruction.args, []))
            )
        inherited = self.load_input(batch, run).inherited
        attempt = Attempt(app, batch.platforms, run, inherited, instruction, batch.now)
        if run.journal_length > run.checkpoint.sequence:
            attempt.add_entries(batch.unit.read_journal(run, run.checkpoint.sequence))
        return attempt

    def execute_inline(
        self, batch: Batch, run: Run, program: LoadedProgram, instruction: Instruction
    ) -> tuple[Outcome, Attempt | None]:
        """Execute a built-in op. A question that reads no variable is built only once."""
        assert run.checkpoint
        is_first_step = run.journal_length == run.checkpoint.sequence
        if is_first_step and (request := program.constant_requests.get(id(instruction))):
            return Outcome(
                [replace(request, step_id=f"{run.checkpoint.instruction_count}.0")]
            ), None
        attempt = self.create_attempt(batch, run, instruction)
        outcome = attempt.execute(is_inline=True)
        if (
            is_first_step
            and self._is_plain_ask(instruction)
            and "{" not in str([*instruction.args.values()])
        ):
            match outcome.actions:
                case [Request(question=Question()) as request]:
                    program.constant_requests[id(instruction)] = request
        return outcome, attempt

    def _is_plain_ask(self, instruction: Instruction) -> bool:
        """Return whether `instruction` has one step, whose stored result is the value to bind."""
        return (
            instruction.op == "ask"
            and "ask" in self.inline_ops
            and instruction.args.keys() <= _PLAIN_ASK_ARGUMENTS
            and instruction.args.get("type") in _PLAIN_ASK_TYPES
        )

    def bind_answer(
        self, run: Run, program: LoadedProgram, cursor: Cursor, entry: JournalEntry
    ) -> None:
        """Complete a plain `ask` with its answer, which spares repeating the instruction."""
        checkpoint, instruction = run.checkpoint, cursor.current
        if entry.event != "completed" or not (checkpoint and instruction and entry.result):
            return
        if (variable := program.plain_variables.get(id(instruction))) is None:
            variable = instruction.args.get("var") or ""
            variable = variable if "{" not in variable and self._is_plain_ask(instruction) else ""
            program.plain_variables[id(instruction)] = variable
        if variable:
            _bind_variable(run, instruction, variable, entry.result, ())
            if by := entry.name:
                run.approver = entry.people[-1] if entry.people else run.approver
                if by not in (ANYONE, STARTER):
                    checkpoint.unmerged.append(variable)
            _advance_checkpoint(run, cursor, None)

    def complete_instruction(
        self, run: Run, cursor: Cursor, outcome: Outcome, approver: str
    ) -> None:
        """Bind what the instruction changed, and move the checkpoint past it."""
        assert run.checkpoint and cursor.current and outcome.changes is not None
        for name, blob in outcome.changes.items():
            _bind_variable(run, cursor.current, name, blob, outcome.private_names)
        run.checkpoint.unmerged += outcome.unmerged
        run.approver = approver
        if not outcome.is_finished:
            _advance_checkpoint(run, cursor, outcome.branch)

    def merge_variables(self, batch: Batch, run: Run) -> tuple[dict[str, bytes], list[str]]:
        """Store what a finished run bound; return it, and the names that this evicted."""
        checkpoint, owner = run.checkpoint, get_owner(run)
        assert checkpoint
        changes = {
            name: blob
            for name, blob in run.variables.items()
            if not name.startswith("_") and name not in checkpoint.unmerged
            if not (run.has_private_answers and name in checkpoint.tainted)
        }
        by_owner: dict[str, dict[str, bytes]] = {}
        shared = set(checkpoint.shared)
        for name, blob in changes.items():
            owners = {owner, ""} if blob == DELETED else ["" if name in shared else owner]
            for scope_owner in owners:
                by_owner.setdefault(scope_owner, {})[name] = blob
        dropped = []
        for scope_owner, values in by_owner.items():
            dropped += self.scopes.write(batch.unit, run.chat, scope_owner, values)
        return changes, dropped


def _bind_variable(
    run: Run, instruction: Instruction, name: str, blob: bytes, private_names: tuple[str, ...]
) -> None:
    checkpoint, is_shared = run.checkpoint, instruction.op == "set"
    assert checkpoint
    run.variables.pop(name, None)  # So that the order is by last write.
    run.variables[name] = blob
    if name in checkpoint.unmerged and "answer" not in instruction.args:
        checkpoint.unmerged.remove(name)
    if (name in checkpoint.shared) is not is_shared:
        (checkpoint.shared.append if is_shared else checkpoint.shared.remove)(name)
    if name not in checkpoint.tainted and _taints(instruction, name, run, private_names):
        checkpoint.tainted.append(name)
    if len(blob) > 1000 and sum(map(len, run.variables.values())) > limits.RUN_BYTES:
        raise RunError(translate("I stopped, because this run's variables are over 32 MB."))


def _advance_checkpoint(run: Run, cursor: Cursor, branch: str | None) -> None:
    checkpoint = run.checkpoint
    assert checkpoint
    checkpoint.instruction_count += 1
    checkpoint.sequence = run.journal_length
    if checkpoint.instruction_count > limits.STEPS_PER_RUN:
        count = f"{limits.STEPS_PER_RUN:,}"
        raise RunError(translate("I stopped after {count} steps in one run.", count=count))
    cursor.advance(branch)
    checkpoint.path = cursor.path


def _taints(instruction: Instruction, name: str, run: Run, private_names: tuple[str, ...]) -> bool:
    """Return whether the value that `instruction` bound to `name` may hold a private answer."""
    assert run.checkpoint
    if instruction.op == "ask":
        return name.startswith("_") or name in private_names
    if instruction.op in ("set", "tool"):
        return bool(run.checkpoint.tainted) and reads_any(instruction.args, run.checkpoint.tainted)
    return run.has_private_inputs  # An agent or a custom op sees every variable.


def mark_streaming(outcome: Outcome, cursor: Cursor) -> None:
    """Let an agent's reply stream if the next instruction does nothing but say it."""
    call, request = cursor.current, outcome.actions[-1] if outcome.actions else None
    if (
        call
        and call.op == "call"
        and isinstance(request, Request)
        and (after := cursor.following())
    ):
        request.streams = (
            after.op == "say" and after.args.get("text") == f"{{{call.args.get('var')}}}"
        )
