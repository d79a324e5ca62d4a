"""Follows every path through a program, to find reads of variables that may have no value."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from hellig.flows.check_steps import Faults, has_sound_choices
from hellig.flows.walk import (
    ALWAYS_READABLE,
    binds,
    branch,
    every_step,
    known_question,
    placeholders,
    reads,
)
from hellig.instructions import BRANCHES, Instruction
from hellig.syntax.errors import closest, excerpt, suggest

_MOST_COMPARED = 100  # Comparing every name with every other would take quadratic time.

Labels = tuple[str, ...] | None
"""What a variable may hold, if that is one of a question's choices."""
Sure = ChainMap[str, Labels]
"""The variables that every path so far has bound."""
_BY_PERSON = ("",)  # What each= binds equals only "", when nobody answered.


class VariableChecker:
    """`bound` names all that is there at the start. If it is None, any input may be there.

    `shared` names are known to be real, so they are never taken for slips.
    """

    def __init__(
        self, steps: Sequence[Instruction], bound: Collection[str] | None, shared: Collection[str]
    ) -> None:
        self._steps, self._bound, self._shared = steps, bound, shared
        self._anywhere = {binds(step) for step in every_step(steps)}
        self._so_far: dict[str, None] = {}  # Bound further up, on some path or other.
        self._inputs: set[str] = set()

    def faults(self) -> Iterator[tuple[Instruction, str, str]]:
        found: list[tuple[Instruction, str, str]] = []
        self._walk(self._steps, ChainMap(), found)
        return iter(found)

    def _walk(
        self, steps: Sequence[Instruction], sure: Sure, found: list[tuple[Instruction, str, str]]
    ) -> bool:
        """Add what `steps` bind to `sure`. Return whether any path comes out at their end."""
        for step in steps:
            for name in reads(step):
                if name not in sure and name not in ALWAYS_READABLE:
                    found += [(step, *fault) for fault in self._unsure(name)]
            if step.op == "done":
                return False
            if step.op == "if":
                found += [(step, *fault) for fault in _comparison(step, sure)]
                paths = [sure.new_child() for _ in BRANCHES]
                going_on = [
                    path
                    for name, path in zip(BRANCHES, paths, strict=True)
                    if self._walk(branch(step, name), path, found)
                ]
                if not going_on:
                    return False
                _merge(going_on, sure)
            elif var := binds(step):
                sure[var] = _labels(step)
                self._so_far[var] = None
        return True

    def _unsure(self, name: str) -> Faults:
        if name in self._inputs or (self._bound is not None and name in self._bound):
            return
        if name in self._so_far:
            yield (
                f"The variable {excerpt(name)} is bound on only some paths to here.",
                f'Bind it in both branches, or before the if: set {name} "".',
            )
        elif name in self._anywhere:
            yield (
                f"The variable {excerpt(name)} is read before it is bound.",
                "Move the step that binds it further up, or give one of them another name.",
            )
        elif self._bound is not None:
            near = closest(name, [*self._latest(), *islice(self._bound, _MOST_COMPARED)])
            advice = f"Did you mean {near}?" if near else "Bind it first, with ask, tool or set."
            yield f"The variable {excerpt(name)} is never bound.", advice
        elif name not in self._shared and (near := _slip_for(name, self._latest())):
            yield f"The variable {excerpt(name)} is never bound.", f"Did you mean {near}?"
        else:
            self._inputs.add(name)

    def _latest(self) -> list[str]:
        return list(islice(reversed(self._so_far), _MOST_COMPARED))


def _slip_for(name: str, names: Collection[str]) -> str | None:
    alike = [other for other in names if abs(len(other) - len(name)) <= 2]
    swapped = (other for other in alike if len(name) > 2 and sorted(other) == sorted(name))
    return closest(name, alike, 0.75) or next(swapped, None)


def _merge(paths: Sequence[Sure], sure: Sure) -> None:
    for name in {name for path in paths for name in path.maps[0]}:
        if all(name in path for path in paths):
            each = [path[name] for path in paths]
            either = tuple(dict.fromkeys(label for labels in each for label in labels or ()))
            sure[name] = either if all(each) else None


def _labels(step: Instruction) -> Labels:
    args = step.args
    if step.op == "ask" and args.get("each"):
        return _BY_PERSON
    if step.op != "ask" or args.get("type") or args.get("multiple") or not has_sound_choices(step):
        return None
    default, choices = args.get("default"), known_question(step).choices
    if not choices or placeholders(default):
        return None
    if default is None or str(default).casefold() in map(str.casefold, choices):
        return choices
    return (*choices, str(default))


def _comparison(step: Instruction, sure: Sure) -> Faults:
    var, value = str(step.args.get("var")), step.args.get("value")
    labels = sure.get(var)
    if not labels or placeholders(value) or str(value) in labels:
        return
    if labels != _BY_PERSON:
        yield (
            f"{var} is never {excerpt(value)}: that is not among its choices.",
            suggest(str(value), labels),
        )
    elif value != {}:
        yield (
            f"{var} is never {excerpt(value)}: each= binds the answers by person.",
            "Have a tool count them, or take one answer with by=.",
        )
