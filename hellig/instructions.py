"""Programs as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from hellig.questions import seconds

BRANCHES = ("then", "else")
_UNSET: Any = sentinel("_UNSET")


@dataclass
class Instruction:
    """An op's name and its arguments. `Runtime` sends op `x` to `_op_x(**args)`."""

    op: str
    args: dict[str, Any] = field(default_factory=dict)
    line: int = field(default=0, compare=False, repr=False, kw_only=True)

    @staticmethod
    def say(text: str, *, only_to: str | None = None) -> Instruction:
        """`only_to` is "starter" or a person id."""
        return Instruction(
            "say", {"text": text} | ({} if only_to is None else {"only_to": only_to})
        )

    @staticmethod
    def ask(
        prompt: str,
        var: str,
        *,
        choices: Sequence[str] | str | None = None,
        type: str | None = None,
        by: str | None = None,
        each: str | None = None,
        timeout: float | str | timedelta | None = None,
        remind: float | str | timedelta | None = None,
        default: Any = None,
        answer: str | None = None,
        multiple: bool = False,
        private: bool = False,
    ) -> Instruction:
        """`choices` is a list, or `"{var}"` for a list variable. `answer` answers it ahead."""
        options = {
            "choices": choices if choices is None or isinstance(choices, str) else list(choices),
            "type": getattr(type, "__name__", type),
            "by": by,
            "each": each,
            "timeout": seconds(timeout),
            "remind": seconds(remind),
            "default": default,
            "answer": answer,
            "multiple": multiple or None,
            "private": private or None,
        }
        given = {key: value for key, value in options.items() if value is not None}
        return Instruction("ask", {"prompt": prompt, "var": var, **given})

    @staticmethod
    def call(agent: str, prompt: str, var: str | None = None) -> Instruction:
        return Instruction("call", {"agent": agent, "prompt": prompt, "var": var})

    @staticmethod
    def tool(name: str = _UNSET, var: str | None = _UNSET, /, **kwargs: Any) -> Instruction:
        """Give `name` or `var` by position, and the keyword is free for the tool's own use."""
        if name is _UNSET:
            name = kwargs.pop("name")
        if var is _UNSET:
            var = kwargs.pop("var", None)
        return Instruction("tool", {"name": name, "var": var, "kwargs": kwargs})

    @staticmethod
    def set(var: str, value: Any) -> Instruction:
        return Instruction("set", {"var": var, "value": value})

    @staticmethod
    def done() -> Instruction:
        return Instruction("done", {})

    @staticmethod
    def if_(
        var: str,
        test: Literal["==", "!="],
        value: Any,
        then: Sequence[Instruction],
        otherwise: Sequence[Instruction] = (),
    ) -> Instruction:
        branches = {"then": list(then), "else": list(otherwise)}
        return Instruction("if", {"var": var, "test": test, "value": value, **branches})

    @staticmethod
    def of(step: Instruction | Mapping[str, Any]) -> Instruction:
        """Accept an instruction, or the `{"op", "args"}` mapping that stands for one."""
        if isinstance(step, Instruction):
            return step
        return Instruction(step["op"], step.get("args") or {})


@dataclass
class Program:
    source: str
    instructions: list[Instruction] = field(default_factory=list)


def to_data(steps: Sequence[Instruction | Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return instructions as lists and dicts alone."""
    return [
        {"op": step.op, "args": _map_branches(step, to_data)} for step in map(Instruction.of, steps)
    ]


def from_data(steps: Sequence[Instruction | Mapping[str, Any]]) -> list[Instruction]:
    return [
        Instruction(step.op, _map_branches(step, from_data)) for step in map(Instruction.of, steps)
    ]


def _map_branches(step: Instruction, convert: Any) -> dict[str, Any]:
    if step.op != "if":
        return step.args
    return step.args | {name: convert(step.args.get(name) or ()) for name in BRANCHES}
