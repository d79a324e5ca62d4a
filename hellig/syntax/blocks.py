"""Arranges lines into a program by their indentation."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hellig.instructions import Instruction
from hellig.syntax.errors import ParseError
from hellig.syntax.scanner import ARROW, NAME, Scanner
from hellig.syntax.steps import read_step

DEEPEST = 50

_BREAK = re.compile(r"\r{0,2}\n|\r")
_INVISIBLE = re.compile(r"(?<!\S)[\ufeff\u200b]++")
_FENCE = re.compile(r"```\w*")
_ELSE = re.compile(r"else\s*+:?\s*+(?:#.*)?$|(?P<chained>else\s++|el)(?=if\b)", re.IGNORECASE)
_OPENS = re.compile(r"if\b", re.IGNORECASE)
_BINDS = re.compile(rf"{ARROW}\s*+({NAME})|^set\s++({NAME})", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    indent: int
    text: str


def parse_program(source: str) -> list[Instruction]:
    """Return the instructions in `source`, or raise `ParseError` for its first bad line."""
    reader = BlockReader()
    for error in reader.read(lines_of(source)):
        raise error
    return reader.steps


def lines_of(source: str) -> Iterator[Line]:
    """Yield the lines that are not blank, a comment, or the fence around pasted code."""
    for number, whole in enumerate(_BREAK.split(source), 1):
        text = whole.lstrip().lstrip("\ufeff\u200b").lstrip()
        margin = _INVISIBLE.sub("", whole[: len(whole) - len(text)])
        text = text.rstrip()
        if text and text[0] != "#" and not _FENCE.fullmatch(text):
            yield Line(number, len(margin.expandtabs(4)), text)


@dataclass
class _Block:
    """The open branch of an `if`."""

    owner: Instruction
    opened_by: Line
    depth: int
    steps: list[Instruction]
    indent: int | None = None


class BlockReader:
    """Builds `steps`. It goes on past a bad line, so that a file's mistakes come all at once."""

    def __init__(self) -> None:
        self.steps: list[Instruction] = []
        self._open: list[_Block] = []

    def read(self, lines: Iterable[Line]) -> Iterator[ParseError]:
        for line in lines:
            yield from self._add(line)
        while self._open:
            yield from _require_steps(self._open.pop())

    def _add(self, line: Line) -> Iterator[ParseError]:
        closed = None
        while self._open and line.indent <= self._open[-1].opened_by.indent:
            yield from _require_steps(closed := self._open.pop())
        depth, steps, at = 1, self.steps, 0
        if self._open:
            inner = self._open[-1]
            depth, steps = inner.depth + 1, inner.steps
            inner.indent = inner.indent or line.indent
            if line.indent < inner.indent:
                yield ParseError(
                    line.number,
                    f"This line is neither inside nor after the if on line {inner.owner.line}.",
                    "Indent it like the lines above it, or like the if.",
                )
        if found := _ELSE.match(line.text):
            if (
                closed
                and closed.opened_by.indent == line.indent
                and closed.steps is closed.owner.args["then"]
            ):
                depth, steps = closed.depth + 1, closed.owner.args["else"]
                owner = closed.owner
            else:
                yield ParseError(
                    line.number, "This else has no if.", "Indent it exactly like its if."
                )
                steps.append(owner := _stand_in("if", line))
                steps = owner.args["else"]
            if not found["chained"]:
                self._open.append(_Block(owner, line, depth - 1, steps))
                return
            at = found.end()
        opens = _OPENS.match(line.text, at)
        try:
            step = read_step(Scanner(line.text, line.number, at))
        except ParseError as error:
            yield error
            step = _stand_in("if" if opens else "set", line)
        if depth <= DEEPEST or not opens:
            steps.append(step)
        elif depth == DEEPEST + 1:
            yield ParseError(
                line.number, f"ifs nest at most {DEEPEST} deep.", "Move this logic into a tool."
            )
        if opens:
            self._open.append(_Block(step, line, depth, step.args["then"]))


def _require_steps(block: _Block) -> Iterator[ParseError]:
    if block.indent is None:
        word = "if" if block.steps is block.owner.args["then"] else "else"
        yield ParseError(
            block.opened_by.number, f"This {word} has no steps.", "Indent them on the lines below."
        )


def _stand_in(op: str, line: Line) -> Instruction:
    """Keep a bad line's shape and variable, so that it is not the cause of further errors."""
    if op == "if":
        step = Instruction.if_("user", "==", "", [])
    elif found := _BINDS.search(line.text):
        step = Instruction.set(found[1] or found[2], "")
    else:
        step = Instruction.say("…")
    step.line = line.number
    return step
