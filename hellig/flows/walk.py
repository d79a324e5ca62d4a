"""What a program's steps read and bind."""

from collections.abc import Iterator, Sequence
from typing import Any

from hellig.instructions import BRANCHES, Instruction
from hellig.questions import Question, labels
from hellig.text import PLACEHOLDER, Text

ALWAYS_READABLE = ("user", "channel")


def branch(step: Instruction, name: str) -> list[Instruction]:
    return [Instruction.of(inner) for inner in step.args.get(name) or ()]


def every_step(steps: Sequence[Instruction]) -> Iterator[Instruction]:
    """Yield each step in reading order, those inside an `if` too."""
    stack = list(reversed(steps))
    while stack:
        yield (step := stack.pop())
        if step.op == "if":
            stack += reversed(branch(step, "then") + branch(step, "else"))


def binds(step: Instruction) -> str | None:
    var = step.args.get("var")
    return var if step.op != "if" and isinstance(var, str) and var else None


def reads(step: Instruction) -> list[str]:
    """Return the variables that the step itself reads, each once."""
    compared = [str(step.args.get("var"))] if step.op == "if" else []
    return list(dict.fromkeys([*compared, *placeholders(list(iterate_templates(step)))]))


def iterate_templates(step: Instruction) -> Iterator[str]:
    """Yield each string with a brace that the runtime renders for the step itself."""
    if step.op == "set" and not isinstance(step.args.get("value"), str):
        return iter(())
    skipped = BRANCHES if step.op == "if" else ()
    return _iterate_strings([value for key, value in step.args.items() if key not in skipped])


def placeholders(value: Any) -> list[str]:
    """Return the names that the runtime would replace, at any depth of `value`."""
    return [name for template in _iterate_strings(value) for name in PLACEHOLDER.findall(template)]


def _iterate_strings(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            if "{" in item and not isinstance(item, Text):
                yield item
        elif type(item) in (list, dict):
            stack += reversed(item.values() if isinstance(item, dict) else item)


def known_question(step: Instruction) -> Question:
    """Return as much of an `ask` as is known before it runs."""
    choices = step.args.get("choices")
    fixed = labels(choices) if choices and not placeholders(choices) else ()
    is_multiple = bool(step.args.get("multiple"))
    return Question("", choices=fixed, type=step.args.get("type") or "", is_multiple=is_multiple)
