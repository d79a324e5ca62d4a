"""A question with its options, as `ask` puts it to whatever is running the program."""

import ast
import contextlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from hellig.arguments import format_approval
from hellig.errors import RunError
from hellig.fields import FormSchema, RejectedForm
from hellig.locales import current_locale, define_message, translate
from hellig.locales.translation import ENGLISH
from hellig.text import Text, as_text, join, literal

ANYONE = "anyone"
STARTER = "starter"
NAMED_PEOPLE = "named people"
APPROVE, DENY = define_message("Approve"), define_message("Deny")
TYPES = ("int", "float", "date", "email", "file")

type Duration = float | str | timedelta
"""Seconds, a `timedelta`, or text such as "1h30m"."""

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,9})?)([wdhms])")
_PERSON_ID = re.compile(r"[a-z][a-z0-9_]*(?:@[A-Za-z0-9_]{1,64})?:[^\s|]+")
_LEADING_NUMBER = re.compile(r"\W*\d")


@dataclass(slots=True)
class Question:
    prompt: str
    var: str = ""
    choices: tuple[str, ...] = ()
    type: str = ""
    by: str = ""
    each: str = ""
    timeout: float | None = None
    remind: float | None = None
    default: Any = None
    approves: tuple[str, Mapping[str, str]] | None = None  # Tool name and described arguments.
    people: tuple[str, ...] = ()  # Who may answer, if `by` is NAMED_PEOPLE.
    has_own_choices: bool = False  # They are the bot's, so their labels are translated.
    quorum: int = 0  # Non-zero for an approval: this many approve, or one denies.
    is_multiple: bool = False
    is_private: bool = False  # It is answered in a modal or a DM, and its answer is never shown.
    form: FormSchema | None = None
    rejected: RejectedForm | None = None  # The last answer to `form`, if it was invalid.

    @property
    def role(self) -> str:
        """The role that must answer, if any."""
        return self.each or ("" if self.by in (ANYONE, STARTER) else self.by)


def is_person_id(text: str) -> bool:
    return bool(_PERSON_ID.fullmatch(text))


def seconds(duration: Duration | None) -> float | None:
    """Read a duration: seconds, a `timedelta`, or text such as `90s`, `24h` or `1h30m`."""
    if duration is None:
        return None
    total: float = 0
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    elif not isinstance(duration, str):
        total = duration
    elif not _AMOUNT.sub("", text := duration.strip().lower() + "s" * duration[-1:].isdigit()):
        total = sum(float(amount) * _UNITS[unit] for amount, unit in _AMOUNT.findall(text))
    if not 0 < total < float("inf"):
        raise ValueError(f"{duration!r} is not a duration. Write one like 90s, 15m, 24h or 7d.")
    return int(total) if total == int(total) else total


def labels(choices: Iterable[Any] | str | None) -> tuple[str, ...]:
    """Read `choices`: a list, a list variable, or text with commas."""
    if choices is None:
        return ()
    if isinstance(choices, Text) and isinstance(choices.value, Iterable | None):
        choices = () if choices.value is None else choices.value
    if isinstance(choices, str):
        choices = _items(choices)
    found = tuple(dict.fromkeys(label for label in map(as_text, choices) if label.strip()))
    if not found:
        raise RunError(
            translate("I had no choices to offer, so I stopped."), "`choices` was empty."
        )
    return found


def _items(text: str) -> list[Any]:
    """A list may have become text: JSON from an agent, or Python's form after a `set`."""
    for read in (json.loads, ast.literal_eval) if text.lstrip().startswith("[") else ():
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if isinstance(found := read(text.strip()), list):
                return found
    return [label.strip() for label in text.split(",")]


def accepts_index(choices: Iterable[str]) -> bool:
    """Return whether a typed number may select by index: `2` must not select `4 hours` or `$4`."""
    return not any(map(_LEADING_NUMBER.match, choices))


def with_choices(prompt: str, choices: Collection[str]) -> str:
    """Return `prompt` with `choices` as a list, which is numbered if an index is accepted."""
    is_numbered = accepts_index(choices)
    lines = [
        join([f"{index}. " if is_numbered else "- ", literal(label)])
        for index, label in enumerate(choices, 1)
    ]
    return join([prompt, *lines], "\n")


def create_approval(tool_name: str, described: Mapping[str, str], by: str) -> Question:
    """Return the question whether a tool may run with the `described` arguments."""
    with current_locale.set(ENGLISH):  # Replay matches it; the post translates it.
        prompt = format_approval(tool_name, described)
    return Question(
        prompt,
        choices=(APPROVE, DENY),
        by=by,
        approves=(tool_name, described),
        quorum=1,
        has_own_choices=True,
    )
