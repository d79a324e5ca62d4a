"""Writes a program in the line syntax."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hellig.instructions import BRANCHES, Instruction, to_data
from hellig.syntax.blocks import parse_program

_PLAIN = re.compile(r"(?:[\w@./:+-]|\{\w+\})+(?<!:)")
_SPECIAL = re.compile(r'[\\"\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')
_UNSEEN = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_OPTIONAL: dict[str, dict[str, Any]] = {
    "ask": {"var": None},
    "call": {"var": None},
    "tool": {"var": None, "kwargs": {}},
    "if": {"test": "=="},
}

Step = Instruction | Mapping[str, Any]


def write_program(instructions: Sequence[Step]) -> str:
    """Return text that `parse_program` reads as the same instructions.

    Optional arguments that were left out come back with their defaults. A value that JSON cannot
    hold, such as a date, comes back as its text.
    """
    return "\n".join(_lines(instructions, ""))


def _lines(steps: Sequence[Step], margin: str) -> Iterator[str]:
    for step in map(Instruction.of, steps):
        line = _natural(step)
        yield margin + (line or _json(to_data([step])[0]))
        if line and step.op == "if":
            yield from _lines(step.args["then"], margin + "  ")
            if step.args.get("else"):
                yield margin + "else"
                yield from _lines(step.args["else"], margin + "  ")


def _natural(step: Instruction) -> str | None:
    """Return the line that a person would write, if it reads back as this very step."""
    optional = _OPTIONAL.get(step.op, {})
    args = optional | {
        key: value
        for key, value in step.args.items()
        if value is not None or not (key in optional or step.op == "ask")
    }
    if step.op == "if" and not args.get("then"):
        return None
    with contextlib.suppress(KeyError, TypeError, AttributeError, ValueError):
        line = _line(step.op, args)
        (again,) = parse_program(f"{line}\n  done" if step.op == "if" else line)
        if step.op == "if":
            args |= {name: again.args[name] for name in BRANCHES}
        if again.op == step.op and _as_data(again.args) == _as_data(args):
            return line
    return None


def _line(op: str, args: Mapping[str, Any]) -> str:
    var = args.get("var")
    arrow = [f"-> {var}"] if var else []
    match op:
        case "say":
            words = [_quote(args["text"]), *_pairs({k: v for k, v in args.items() if k != "text"})]
        case "ask":
            options = [(key, value) for key, value in args.items() if key not in ("prompt", "var")]
            words = [_quote(args["prompt"]), *(f"{k}={_option(k, v)}" for k, v in options), *arrow]
        case "call":
            words = [_value(args["agent"]), _quote(args["prompt"]), *arrow]
        case "tool":
            words = [_value(args["name"]), *_pairs(args["kwargs"]), *arrow]
        case "set":
            words = [args["var"], _value(args["value"])]
        case "if":
            words = [args["var"], args["test"], _value(args["value"])]
        case _:
            words = _pairs({k: v for k, v in args.items() if k != "var" or not var}) + arrow
    return " ".join([op, *words])


def _pairs(arguments: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_value(value)}" for key, value in arguments.items()]


def _option(key: str, value: Any) -> str:
    if key == "choices" and isinstance(value, list):
        return ",".join(map(_value, value)) if len(value) > 1 else _dump(value)
    if key in ("multiple", "private") and value is True:
        return "true"
    if key in ("timeout", "remind") and isinstance(value, int | float):
        whole = (f"{int(value // size)}{unit}" for unit, size in _UNITS if value % size == 0)
        return next(whole, f"{value}s")
    return _value(value)


def _value(value: Any) -> str:
    if not isinstance(value, str):
        return _json(value)
    return value if _PLAIN.fullmatch(value) else _quote(value)


def _quote(text: str) -> str:
    return f'"{_SPECIAL.sub(_escape, text)}"'


def _escape(found: re.Match[str]) -> str:
    return _ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}"


def _json(value: Any) -> str:
    return f"json({_dump(value)})"


def _dump(value: Any) -> str:
    return _UNSEEN.sub(_escape, json.dumps(value, ensure_ascii=False, default=str))


def _as_data(args: Mapping[str, Any]) -> Any:
    return json.loads(_dump(args))
