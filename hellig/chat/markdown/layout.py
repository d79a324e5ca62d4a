"""A document as it reads without Markdown: bullets, indentation and blank lines as text."""

from collections.abc import Iterator

from hellig.chat.markdown.tree import BULLET, QUOTE, Block, Document, Run, continued, merged
from hellig.chat.markdown.urls import unmasked


def lay_out(document: Document) -> Iterator[tuple[str, Block]]:
    """Yield the text that leads up to each block, and the block with its lines indented.

    Quotes are left to the caller: `Block.margin` is not empty if the block is in one.
    """
    for index, block in enumerate(document.blocks):
        lead = "" if index == 0 else "\n" if block.tight else "\n\n"
        if block.margin:
            marks = tuple(["• " if m == BULLET else m for m in block.margin if m != QUOTE])
            runs = block.runs
            if block.kind != "code":
                indent = "\n" + "".join(continued(marks))
                runs = tuple([Run(run.text.replace("\n", indent), *run[1:]) for run in runs])
                lead += "".join(marks)
            elif marker := "".join(marks).rstrip():
                lead += marker + "\n"
            block = block._replace(runs=runs, margin=(QUOTE,) if QUOTE in block.margin else ())
        yield lead, block


def plain(document: Document) -> str:
    """Return the visible text: a link reads as its label, and a mention as the name."""
    if len(document.blocks) == 1 and not document.blocks[0].margin:
        return document.blocks[0].text
    return "".join([lead + block.text for lead, block in lay_out(document)])


def unstyled(document: Document) -> Document:
    """Keep the words, addresses and mentions, and drop all formatting."""
    runs: list[Run] = []
    for lead, block in lay_out(document):
        runs += [Run(lead), *[Run(unmasked(run).text, person=run.person) for run in block.runs]]
    return Document((Block(merged(runs)),) if runs else (), plain=True)


def mentions(document: Document) -> list[str]:
    """Return the id of each person who is mentioned, once."""
    return list({run.person: 0 for block in document.blocks for run in block.runs if run.person})
