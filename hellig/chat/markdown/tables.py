"""Tables, for platforms that have none: a grid if it is narrow, or else a record for each row."""

from collections.abc import Sequence
from itertools import zip_longest

from hellig.chat.markdown.tree import BOLD, STRIKE, Block, Run

MAX_WIDTH = 72  # A wider grid wraps, and then its columns mean nothing.
MAX_LABEL = 40  # Longer headers are not repeated in each record.

Row = Sequence[Sequence[Run]]


def arrange(rows: Sequence[Row], rulers: Sequence[str]) -> list[Block]:
    """Lay out a table, whose first row is its header. Rows may differ in length."""
    if grid := _grid(rows, rulers):
        return [grid]
    header = [[run._replace(style=run.style | BOLD) for run in cell] for cell in rows[0]]
    labels = [_text(cell) for cell in header]
    filled = {column for row in rows[1:] for column, cell in enumerate(row) if cell}
    if any(len(label) > MAX_LABEL or column not in filled for column, label in enumerate(labels)):
        return [Block(_joined(row, " | "), tight=True) for row in [header, *rows[1:]]]
    return [Block(_joined(_labelled(header, row), "\n")) for row in rows[1:]]


def _text(cell: Sequence[Run]) -> str:
    return "".join([run.text for run in cell])


def _joined(row: Row, separator: str) -> tuple[Run, ...]:
    return tuple([run for cell in row for run in (Run(separator), *cell)][1:])


def _labelled(header: Row, row: Row) -> Row:
    return [
        [*label, Run(": "), *cell] if label else cell
        for label, cell in zip_longest(header[: len(row)], row)
        if cell
    ]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # Its tables take a while to import.

    return max(wcswidth(text), 0)


def _grid(rows: Sequence[Row], rulers: Sequence[str]) -> Block | None:
    for run in (run for row in rows for cell in row for run in cell):
        # A code block cannot show these, and they carry meaning.
        if run.link or run.person or run.style & STRIKE or "\n" in run.text or "://" in run.text:
            return None
    cells = [[(text := _text(cell), _width(text)) for cell in row] for row in rows]
    widths = [1] * max(map(len, cells))
    for row in cells:
        widths[: len(row)] = [max(width, widths[at]) for at, (_, width) in enumerate(row)]
    if not widths or sum(widths) + 3 * (len(widths) - 1) > MAX_WIDTH:
        return None
    rulers = [*rulers, *["-"] * len(widths)]
    lines = [" | ".join(map(_padded, row, widths, rulers, strict=False)).rstrip() for row in cells]
    lines.insert(1, "-|-".join(["-" * width for width in widths]))
    header = "\n".join(lines[:2]) + "\n" if len(lines[0]) < 4 * MAX_WIDTH else ""
    return Block((Run("\n".join(lines)),), "code", header=header)


def _padded(cell: tuple[str, int], width: int, ruler: str) -> str:
    spare = width - cell[1]
    left = 0 if ruler[-1] != ":" else spare // 2 if ruler[0] == ":" else spare
    return " " * left + cell[0] + " " * (spare - left)
