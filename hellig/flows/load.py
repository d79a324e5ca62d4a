"""Reads flow files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hellig.flows.flow import FLOW_NAME, Flow, Flows
from hellig.flows.problem import Problem
from hellig.flows.schedule import Schedule
from hellig.syntax.blocks import BlockReader, Line, lines_of
from hellig.syntax.errors import ParseError, closest, excerpt, suggest
from hellig.syntax.scanner import KEY, Scanner
from hellig.syntax.steps import read_pairs

LARGEST_FILE = 16 * 2**20

_HEADER = re.compile(r"flow(?!\S)", re.IGNORECASE)
_NAME = re.compile(rf"/?({FLOW_NAME}):?(?![^\s\"“])")
_WORDS = re.compile(r"(?:(?!\s(?:#\s|\w++=)).)*+")
_COLON = re.compile(":")
_OPTIONS = ("cron", "tz", "chat", "allow")
_EXAMPLE = 'Write flow name "What it does".'


def load_flows(path: str | os.PathLike[str]) -> Flows:
    """Load a file, or a folder's `*.flow` files. What is wrong goes in `.problems`."""
    flows: list[Flow] = []
    broken: list[Flow] = []
    problems: list[Problem] = []
    for file in _files(Path(path)):
        for header, *body in _sections(file, problems):
            flow = Flow("", path=str(file), line=header.number)
            reader = BlockReader()
            errors = [*_read_header(header, flow), *reader.read(body)]
            flow.instructions = reader.steps
            if not body and not errors:
                errors = [ParseError(flow.line, "This flow has no steps.", "Add them below it.")]
            problems += [Problem(flow.path, e.line, e.message, e.suggestion) for e in errors]
            (broken if errors else flows).append(flow)
    if not flows and not problems:
        advice = f"{_EXAMPLE[:-1]} and its steps in a *.flow file."
        problems.append(Problem(str(path), 0, "There are no flows here.", advice))
    return Flows(flows, problems, broken)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Editors and archivers leave hidden files, such as .#a.flow and ._a.flow, beside real ones.
    return sorted(f for f in path.glob("*.[fF][lL][oO][wW]") if not f.name.startswith("."))


def _sections(file: Path, problems: list[Problem]) -> list[list[Line]]:
    """Return the lines of each flow in a file, its header first."""
    sections: list[list[Line]] = [[]]
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise ParseError(0, f"This file is over {LARGEST_FILE >> 20} MB.", "Split it up.")
        for line in lines_of(file.read_text(encoding="utf-8-sig")):
            if _HEADER.match(line.text):
                sections.append([])
            sections[-1].append(line)
        if stray := sections[0]:
            word = stray[0].text.split()[0]
            advice = "Did you mean flow?" if closest(word, ["flow"]) else f"{_EXAMPLE[:-1]} above."
            raise ParseError(stray[0].number, f"{excerpt(word)} comes before any flow.", advice)
    except ParseError as error:
        problems.append(Problem(str(file), error.line, error.message, error.suggestion))
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        problems.append(Problem(str(file), number, "This is not UTF-8.", "Save the file as UTF-8."))
    except OSError as error:
        advice = "Give flows= a .flow file, or a folder of them."
        problems.append(Problem(str(file), 0, f"Cannot read this: {error.strerror}.", advice))
    return sections[1:]


def _read_header(header: Line, flow: Flow) -> Iterator[ParseError]:
    line = Scanner(header.text, header.number, len("flow"), binds=False)
    try:
        if not (name := line.take(_NAME)):
            raise line.error("A flow needs a name of up to 32 letters, digits, _ or -.", _EXAMPLE)
        flow.name = name[1]
        if (description := line.quoted()) is None and not (line.ended() or line.sees(KEY)):
            description = words[0] if (words := line.take(_WORDS)) else ""
        flow.description = (description or "").strip()
        pairs, _ = read_pairs(line, lambda key: line.value())
        line.take(_COLON)
        if not line.ended():
            advice = 'Put quotes around a value that has spaces, as in cron="0 9 * * 1-5".'
            if not pairs:
                advice = "Put the whole description inside the quotes."
            raise line.error(f"{excerpt(line.rest())} is left over.", advice)
        options = {key.lower(): value for key, value in pairs.items()}
        for key in options:
            if key not in _OPTIONS:
                raise line.error(f"A flow has no option {excerpt(key)}.", suggest(key, _OPTIONS))
        flow.allow = options.pop("allow", "")
        if options and "cron" not in options:
            raise line.error("tz= and chat= belong to a schedule.", 'Add cron="0 9 * * 1-5".')
        if options:
            flow.schedule = Schedule(**options)
            yield from (line.error(*fault) for fault in flow.schedule.faults())
    except ParseError as error:
        yield error
