"""Move the edges of emphasis to where a Markdown parser will see its markers as markers."""

from collections.abc import Sequence
from itertools import groupby
from string import punctuation
from unicodedata import category

from hellig.chat.markdown.tree import CODE, STRIKE, Run, merged, sliced


def emphasis(run: Run) -> int:
    return run.style & ~CODE


def settled(runs: Sequence[Run], *, flanking: bool) -> tuple[Run, ...]:
    """Restyle one line so that each stretch of one style can go between its own markers.

    Spaces move outside the markers. With CommonMark's `flanking` rule, so does punctuation
    that would stand between a marker and a word: `**「x」**は` becomes `「**x**」は`.
    """
    groups = [list(group) for _, group in groupby(runs, emphasis)]
    line: list[Run] = []
    for index, group in enumerate(groups):
        style = emphasis(group[0])
        if not style:
            line += group
            continue
        before = line[-1].text[-1] if line else " "
        after = groups[index + 1][0].text[0] if index + 1 < len(groups) else " "
        # Brackets and backticks will surround these, so they are punctuation through and through.
        shape = "".join(["." * len(run.text) if _enclosed(run) else run.text for run in group])
        start, end = _core(shape, before, after, flanking)
        previous = emphasis(line[-1]) if line and not start else 0
        if previous and previous & STRIKE == style & STRIKE:
            style = previous  # Markers of one character would run together.
        line += _styled(sliced(group, 0, start), 0)
        line += _styled(sliced(group, start, end), style)
        line += _styled(sliced(group, end, len(shape)), 0)
    return merged(_one_marker_in_words(line) if flanking else line)


def _enclosed(run: Run) -> bool:
    return bool(run.style & CODE or run.link or run.person)


def _wordy(char: str) -> bool:
    return not (char == "\t" or char in punctuation or category(char).startswith(("P", "Zs")))


def _core(text: str, before: str, after: str, flanking: bool) -> tuple[int, int]:
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if flanking and _wordy((before + text)[start]):
        while start < end and not text[start].isalnum():
            start += 1
    if flanking and _wordy((text + after)[end]):
        while start < end and not text[end - 1].isalnum():
            end -= 1
        while start < end < len(text) and category(text[end])[0] == "M":
            end += 1  # Accents stay with their letter.
    return (start, end) if start < end else (len(text), len(text))


def _styled(runs: list[Run], style: int) -> list[Run]:
    return [Run(run.text, style | run.style & CODE, run.link, run.person) for run in runs]


def _one_marker_in_words(line: list[Run]) -> list[Run]:
    """In `a~~**b**~~` the stars are punctuation inside the tildes, so only the tildes stay."""
    groups = [list(group) for _, group in groupby(line, emphasis)]
    for index, group in enumerate(groups):
        if emphasis(group[0]) > STRIKE:
            before = groups[index - 1][-1].text[-1] if index else " "
            after = groups[index + 1][0].text[0] if index + 1 < len(groups) else " "
            if _wordy(before) or _wordy(after):
                groups[index] = _styled(group, STRIKE)
    return [run for group in groups for run in group]
