"""Keeps a run's private answers out of what is posted, logged and audited."""

import re
from collections.abc import Iterable

from hellig.arguments import describe_arguments
from hellig.state.runs import Run
from hellig.text import MASK, Span, Text

_MIN_SUBSTRING_LENGTH = 4  # A shorter value is masked only as a whole word.


def add_private_texts(run: Run, texts: Iterable[str]) -> None:
    """Remember each text as it is, and as an approval or a `repr` would quote it."""
    run.has_private_inputs = True
    for text in texts:
        quoted = describe_arguments({"": text})[""], repr(text)
        for form in (text, text.strip(), *(item[1:-1] for item in quoted)):
            if form.strip() and form not in run.private_texts:
                run.private_texts = [*run.private_texts, form]


def mask_private(run: Run, text: str) -> str:
    """Return `text` with each private value masked. A `Text` keeps its spans and files."""
    return _mask_values(run.private_texts, text) if run.private_texts else text


def _mask_values(values: Iterable[str], text: str) -> str:
    patterns = (
        re.escape(value)
        if len(value) >= _MIN_SUBSTRING_LENGTH
        else rf"(?<!\w){re.escape(value)}(?!\w)"
        for value in sorted(values, key=len, reverse=True)
    )
    pattern = re.compile("|".join(patterns))
    if not (ranges := [match.span() for match in pattern.finditer(text)]):
        return text
    masked = pattern.sub(MASK, text)
    if not isinstance(text, Text):
        return masked

    def shift_index(index: int) -> int:
        shift = sum(len(MASK) - (min(end, index) - start) for start, end in ranges if start < index)
        return index + shift

    spans = (Span(shift_index(start), shift_index(end), who) for start, end, who in text.spans)
    return Text.of(masked, (span for span in spans if span.start < span.end), text.files)


def mask_post(run: Run, text: str) -> str:
    """A variable that merely starts with `_` may be posted; an answer to `private=True` may not."""
    return mask_private(run, text) if run.has_private_answers else text


def mask_arguments(run: Run, text: str) -> str:
    """A flow can transform a private answer, so after one, no argument is safe to record."""
    return MASK if run.has_private_answers and text else mask_private(run, text)
