"""Turns a post into styled terminal text. Nothing here is parsed again, so text stays text."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from hellig.chat import markdown
from hellig.cli.output import harmless


def render(document: markdown.Document, choices: Sequence[str] = ()) -> Text:
    text = Text()
    for lead, block in markdown.lay_out(document):
        body = Text(style="bold underline" if block.kind == "heading" else "")
        for run in block.runs:
            _append(body, run, in_code=block.kind == "code")
        if block.kind == "rule":
            body = Text("─" * 20, "dim")
        if block.margin:
            bar = Text("│ ", "dim")
            lines = body.split(allow_blank=True)
            body = Text("\n").join(Text.assemble(bar, line) for line in lines)
        text.append(lead).append(body)
    for number, label in enumerate(choices, 1):
        text.append(f"\n  {number}. ", "bold cyan").append(harmless(label))
    return text


def _append(text: Text, run: markdown.Run, in_code: bool) -> None:
    style = Style(
        bold=bool(run.style & markdown.BOLD) or None,
        italic=bool(run.style & markdown.ITALIC),
        strike=bool(run.style & markdown.STRIKE),
        color="magenta" if run.person else "cyan" if in_code or run.style & markdown.CODE else None,
    )
    shown = f"@{run.text.removeprefix('terminal:')}" if run.person else run.text
    text.append(harmless(shown), style)
    if run.link and run.link != run.text:
        text.append(f" ({harmless(run.link)})", "dim")
