"""Reads a form's prompts from a transcript, and writes values as a person would type them."""

import re
from collections.abc import Iterable

from hellig.forms import BOOLEAN_CHOICES, format_choice
from hellig.testing.transcript import BOT, Line

_FIELD_HEADING = re.compile(r"^(.+) \((\d+)/(\d+)\)$", re.MULTILINE)


def normalize_label(label: str) -> str:
    return label.replace("_", " ").casefold()


def find_field_prompt(newest_first: Iterable[Line], after_id: int) -> tuple[Line, str] | None:
    """Return the latest post after `after_id` that asks for a field, and the field's label."""
    for line in newest_first:
        is_new_post = line.sender == BOT and not line.edits and int(line.id) > after_id
        if is_new_post and (headings := _FIELD_HEADING.findall(line.text)):
            return line, headings[-1][0]
    return None


def is_last_field(prompt: Line) -> bool:
    _, number, field_count = _FIELD_HEADING.findall(prompt.text)[-1]
    return bool(number == field_count)


def format_answer(value: object) -> str:
    if value is None:
        return "skip"
    if isinstance(value, bool):
        return next(label for label, choice in BOOLEAN_CHOICES.items() if choice is value)
    if isinstance(value, list | tuple | set | frozenset):
        return "\n".join(map(format_answer, value))
    text = format_choice(value)
    return f'"{text}"' if text.casefold() in ("back", "skip") else text
