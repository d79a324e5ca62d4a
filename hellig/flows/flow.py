"""A named program, and the set of them that a bot offers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hellig.answers import BadAnswer, read_answer
from hellig.errors import RunError
from hellig.flows.problem import Problem
from hellig.flows.schedule import Schedule
from hellig.flows.walk import ALWAYS_READABLE, binds, branch, every_step, known_question, reads
from hellig.instructions import BRANCHES, Instruction, Program
from hellig.locales import mark_typed, translate
from hellig.questions import TYPES
from hellig.syntax.errors import ParseError, excerpt, suggest
from hellig.syntax.scanner import Scanner
from hellig.syntax.steps import read_pairs
from hellig.text import Text, join, literal, mark_literal

FLOW_NAME = r"[^\W_][\w-]{0,31}"  # As long as Discord and Telegram let a command be.

NOBODY = "nobody"

_COMMAND = re.compile(rf"\s*+([/!]?)({FLOW_NAME})(?!\S)")


@dataclass
class Flow:
    name: str
    description: str = ""
    instructions: list[Instruction] = field(default_factory=list)
    path: str = ""
    line: int = 0
    schedule: Schedule | None = None
    allow: str = ""
    """The role that may start it from a chat, or "nobody". By default, whoever is admitted."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The variables that `key=value` may answer ahead: the starter's own questions."""
        asks = [step for step in every_step(self.instructions) if step.op == "ask"]
        others = {binds(s) for s in asks if any(map(s.args.get, ("by", "each", "private")))}
        text_types = {"", *TYPES} - {"file"}
        typed = (binds(step) for step in asks if (step.args.get("type") or "") in text_types)
        return tuple(dict.fromkeys(var for var in typed if var and var not in others))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names that it reads but never binds: channel variables, or `bot.start` values."""
        steps = list(every_step(self.instructions))
        given = {*map(binds, steps), *ALWAYS_READABLE}
        return tuple(dict.fromkeys(n for step in steps for n in reads(step) if n not in given))

    def program(self, source: str, answers: Mapping[str, str] = {}) -> Program:
        """Return the program to run, or raise `RunError` if `answers` do not fit its questions."""
        if not answers:
            return Program(source, list(self.instructions))
        given = {
            self._key(key): text if isinstance(text, Text) else str(text)
            for key, text in answers.items()
        }
        asks: dict[str, list[Instruction]] = {key: [] for key in given}
        steps = _answered(self.instructions, dict(given), asks)
        for key, text in given.items():
            _require_fit(key, text, asks[key])
        return Program(source, steps)

    def _key(self, key: str) -> str:
        if key in self.keys:
            return key
        for known in self.keys:
            if known.casefold() == key.casefold():
                return known
        advice = suggest(key, self.keys, translate("Send its name alone."))
        notice = translate("{flow} cannot be started with {key}.", flow=self.name, key=excerpt(key))
        raise RunError(join([notice, literal(advice)], " "))


def _answered(
    steps: Sequence[Instruction], unused: dict[str, str], asks: dict[str, list[Instruction]]
) -> list[Instruction]:
    """Copy `steps`, spending each answer on the first question for it along each path."""
    copied = []
    for step in steps:
        more: dict[str, object] = {}
        if step.op == "ask" and (var := binds(step)) in unused:
            more["answer"] = mark_literal(unused.pop(var))
            asks[var].append(step)
        elif step.op == "if" and unused:
            before = dict(unused)
            for name in BRANCHES:
                left = dict(before)
                more[name] = inner = _answered(branch(step, name), left, asks)
                if not any(later.op == "done" for later in inner):
                    for spent in before.keys() - left.keys():
                        unused.pop(spent, None)
        copied.append(Instruction(step.op, step.args | more, line=step.line) if more else step)
    return copied


def _require_fit(key: str, text: str, asks: Sequence[Instruction]) -> None:
    """Branches may ask for one variable with different choices; fitting one is enough."""
    hint = translate("Give it a value, or leave it out.")
    for step in reversed(asks) if text.strip() else ():
        try:
            read_answer(known_question(step), text)
        except BadAnswer as error:
            hint = error.hint
        else:
            return
    raise RunError(
        join([translate("{key} cannot be {value}.", key=key, value=excerpt(text)), hint], " ")
    )


class Flows(Mapping[str, Flow]):
    """Flows by lower-case name. Where two share a name, the first has it."""

    def __init__(
        self,
        flows: Iterable[Flow] = (),
        problems: Iterable[Problem] = (),
        broken: Iterable[Flow] = (),
    ) -> None:
        self.every: list[Flow] = []
        self.problems = list(problems)
        self.broken = list(broken)
        """What could be read of the flows that have syntax errors: to check, never to run."""
        self._by_command: dict[str, Flow] = {}
        for flow in flows:
            self.add(flow)

    def add(self, flow: Flow) -> None:
        self.every.append(flow)
        self._by_command.setdefault(command(flow.name), flow)

    def filter(self, predicate: Callable[[Flow], bool]) -> Flows:
        return Flows(filter(predicate, self._by_command.values()))

    def __getitem__(self, name: str) -> Flow:
        return self._by_command[command(name)]

    def __iter__(self) -> Iterator[str]:
        return (flow.name.lower() for flow in self._by_command.values())

    def __len__(self) -> int:
        return len(self._by_command)

    def match(self, text: str) -> tuple[Flow, dict[str, str]] | None:
        """Return the flow that a message starts and its `key=value` pairs, if it starts one.

        After `/name` or `!name` anything else raises `RunError`; without the mark it is just chat.
        """
        found = _COMMAND.match(text) if self._by_command else None
        if not found or not (flow := self._by_command.get(command(found[2]))):
            return None
        if found.end() == len(text):
            return flow, {}
        line = Scanner(text, at=found.end(), binds=False)
        try:
            pairs, _ = read_pairs(line, lambda key: mark_typed(line.value()))
            if not line.peek():
                return flow, pairs
            fault = translate("I cannot read {text}.", text=excerpt(line.rest()))
        except ParseError as error:
            fault = error.message
        if not found[1]:
            return None
        usage = " ".join([found[1] + flow.name, *(f'{key}="…"' for key in flow.keys[:10])])
        command_text = found[1] + flow.name
        advice = (
            translate("Send {command} alone, or {usage}.", command=command_text, usage=usage)
            if flow.keys
            else translate("Send {command} alone.", command=command_text)
        )
        raise RunError(literal(f"{fault} {advice}"))


def command(name: str) -> str:
    """Telegram's commands have no hyphens, so `time_off` starts `time-off` too."""
    return name.lower().replace("-", "_")
