"""Parses what a person typed as the answer to a question."""

import contextlib
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

lazy import email_validator

from hellig.fields import Field
from hellig.locales import translate
from hellig.locales.conventions import (
    LIST_SEPARATOR,
    NEUTRAL,
    Conventions,
    fold_accents,
    get_conventions,
)
from hellig.questions import Question, accepts_index
from hellig.scalars import MAX_LENGTH, PARSERS, InvalidText, normalize_text
from hellig.text import join

_MAX_HINT_LABELS = 10
_INDEX = re.compile(r"#?(\d{1,6})\)?")
_SEPARATOR = re.compile(r"([,;\n])")
_NORMALIZED_NUMBER = re.compile(r"-?[0-9]{1,30}\.[0-9]{1,30}")


class BadAnswer(InvalidText):
    """The text does not answer the question. `hint` says what would."""


def read_answer(question: Question, text: str) -> Any:
    """Return the value to bind, or raise `BadAnswer`."""
    if question.is_multiple and question.choices:
        return [_parse_text(question.type, x) for x in _match_choices(question.choices, text)]
    if question.has_own_choices:
        labels = tuple(map(translate, question.choices))
        return (
            find_own_choice(question.choices, text)
            or question.choices[labels.index(_match_choice(labels, text))]
        )
    if question.choices:
        text = _match_choice(question.choices, text)
    return _parse_text(question.type, text, get_conventions(text))


def find_own_choice(choices: Sequence[str], text: str) -> str | None:
    """Return the bot's own choice that `text` names, in the current locale or in English."""
    typed = (
        fold_accents(normalize_text(text[:MAX_LENGTH]).casefold()).rstrip(".!").strip("¡\"'*_` ")
    )
    named = (
        c
        for label in (translate, str)
        for c in choices
        if typed == fold_accents(label(c).casefold())
    )
    return next(named, None)


def read_field(field: Field, text: str) -> Any:
    """Return the value of a form's field, with a choice as its label, or raise `BadAnswer`."""
    if field.is_list and not field.choices:
        conventions = get_conventions(text)
        items = _split_items(field.type, text, conventions)
        return [_parse_text(field.type, item, conventions) for item in items]
    question = Question("", choices=field.choices, type=field.type, is_multiple=field.is_list)
    question.has_own_choices = field.has_own_choices
    return read_answer(question, text)


def read_normalized_number(field: Field, text: str) -> Any:
    """Like `read_field`, for a number control's value, in which `1.234` is not ambiguous."""
    if field.type in ("float", "decimal") and _NORMALIZED_NUMBER.fullmatch(text):
        return float(text) if field.type == "float" else Decimal(text)
    return read_field(field, text)


def _split_items(type: str, text: str, conventions: Conventions) -> list[str]:
    """Split at line breaks or, in a single line, at commas that are not inside a value."""
    items = text.strip().splitlines()
    if len(items) == 1:
        if type in ("int", "float", "decimal"):
            if conventions.decimal_symbol != "," and re.search(r"\d,\d", text):
                raise BadAnswer(
                    translate("Those commas are ambiguous. Please write one number on each line.")
                )
        elif type in PARSERS and _is_valid(type, text, conventions):  # As in `March 4, 2027`.
            return items
        has_decimal_comma = conventions.decimal_symbol == "," and type in PARSERS
        items = re.split(LIST_SEPARATOR if has_decimal_comma else "[,;]", items[0])
    if not (items := [item.strip() for item in items if item.strip()]):
        raise BadAnswer(translate("Please write at least one item."))
    return items


def _is_valid(type: str, text: str, conventions: Conventions) -> bool:
    try:
        _parse_text(type, text, conventions)
    except BadAnswer:
        return False
    return True


def _parse_text(type: str, text: str, conventions: Conventions = NEUTRAL) -> Any:
    try:
        if parse := PARSERS.get(type):
            return parse(text, conventions)
        return _parse_email(text) if type == "email" else text
    except InvalidText as error:
        raise BadAnswer(error.hint) from None


def read_default(question: Question) -> Any:
    """Return the default as an answer would bind it, or unchanged if it is no valid answer."""
    default = question.default
    if not isinstance(default, str):
        return default
    if question.is_multiple and not default.strip():
        return []
    is_single_choice = question.choices and not question.is_multiple
    if is_single_choice and default.casefold() not in map(str.casefold, question.choices):
        return default
    try:
        return read_answer(question, default)
    except BadAnswer:
        return default


def _match_choice(choices: tuple[str, ...], text: str) -> str:
    if text in choices:
        return text
    typed = normalize_text(text).casefold()
    labels = {normalize_text(label).casefold(): label for label in reversed(choices)}
    for candidate in (typed, stripped := typed.rstrip(".!").strip("\"'*_` ")):
        if candidate in labels:
            return labels[candidate]
    if match := _INDEX.fullmatch(stripped):
        if str(number := int(match[1])) in labels:
            return labels[str(number)]
        if 1 <= number <= len(choices) and accepts_index(choices):
            return choices[number - 1]
    raise BadAnswer(_format_choice_hint(choices))


def _match_choices(choices: tuple[str, ...], text: str) -> list[str]:
    """Return the choices that `text` lists, in the order of `choices`."""
    hint = join(
        [_format_choice_hint(choices), translate("Separate several choices with commas.")], " "
    )
    parts = _SEPARATOR.split(text)  # Items, with a separator between each two.
    if len(text) > 2 * sum(map(len, choices)) + MAX_LENGTH or len(parts) > 8 * len(choices) + 20:
        raise BadAnswer(hint)
    max_span = max(len(_SEPARATOR.split(label)) for label in choices)
    matched, start = set[str](), 0
    while start < len(parts):
        # A label may contain a separator, so the longest match wins.
        for end in range(min(start + max_span, len(parts)), start, -2):
            item = "".join(parts[start:end]).strip()
            if (labels := _match_item(choices, item)) is not None:
                matched, start = matched | labels, end + 1
                break
        else:
            raise BadAnswer(hint)
    if not matched:
        raise BadAnswer(hint)
    return [label for label in choices if label in matched]


def _match_item(choices: tuple[str, ...], item: str) -> set[str] | None:
    """Match one label, or several that are joined by `and` or by spaces."""
    conjunction = rf"(?i)(?:^|\s)(?:and|&|{re.escape(translate('and'))})\s"
    for pieces in ([item], re.split(conjunction, item), item.split()):
        with contextlib.suppress(BadAnswer):
            return {_match_choice(choices, piece.strip()) for piece in pieces if piece.strip()}
    return None


def _format_choice_hint(choices: tuple[str, ...]) -> str:
    if len(choices) <= _MAX_HINT_LABELS:
        if len(choices) == 1:
            return translate("Please answer {choice}.", choice=choices[0])
        return translate(
            "Please answer {choices} or {last}.", choices=", ".join(choices[:-1]), last=choices[-1]
        )
    if accepts_index(choices):
        return translate(
            "Please answer with a choice, or its number from 1 to {count}.", count=len(choices)
        )
    return translate("Please answer with a choice in full, such as {choice}.", choice=choices[0])


def _parse_email(text: str) -> str:
    address = normalize_text(text) if len(text) <= MAX_LENGTH else ""
    try:
        return email_validator.validate_email(
            address.removeprefix("mailto:").removesuffix("."),
            check_deliverability=False,
            allow_display_name=True,
            test_environment=True,
        ).normalized
    except email_validator.EmailNotValidError:
        hint = translate("Please answer with an email address, such as `ada@example.com`.")
        raise InvalidText(hint) from None
