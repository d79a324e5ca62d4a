"""Printing text that other people wrote."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from hellig.secrets import conceal

# Control characters, lone surrogates, and the marks that reorder a line.
_HARMFUL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _HARMFUL.sub(lambda found: ascii(found[0])[1:-1], text)


def echo(text: str = "") -> None:
    click.echo(harmless(conceal(text)))


def echo_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, with each row whole on one line for `grep`."""
    lines = [
        [harmless(cell).replace("\n", r"\n") or "-" for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for *cells, last in lines:
        echo("  ".join([*map(str.ljust, cells, widths), last]))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
