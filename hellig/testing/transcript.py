"""The messages of a test on all its platforms, and how they are printed."""

import dataclasses
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from hellig.chat import Address, Button, File

BOT = "bot"


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Line:
    """A person's message or click, a post or an edit by the bot, or an event such as a restart."""

    id: str
    at: datetime
    sender: str
    """A person's name, or `bot`. An event has none."""
    text: str
    """As a reader sees it: no Markdown, and a mention as `@Name`."""
    chat: str = ""
    """The chat's id, such as `slack:general`. A DM has its person's id."""
    address: Address | None = None
    buttons: tuple[str, ...] = ()
    file: File | None = None
    only_for: str = ""
    """The one person who sees it, as after a refused click."""
    edits: str = ""
    """The id of the post that this changes. `text` is its new text, or a question's outcome."""

    def __contains__(self, text: str) -> bool:
        return text in self.text

    def __repr__(self) -> str:
        if not self.sender:
            return f"-- {self.text} --"
        suffix = f" (only to {self.only_for})" if self.only_for else " (edit)" * bool(self.edits)
        parts = [self.text, *(f"[{label}]" for label in self.buttons)]
        parts += [f"<{self.file.name}>"] if self.file else []
        return f"{self.sender}{suffix}: {' '.join(filter(None, parts))}"


class Transcript:
    """The state that all platforms of a test share. It outlives restarts of the bot."""

    def __init__(self, get_time: Callable[[], datetime]) -> None:
        self.get_time = get_time
        self.lines: list[Line] = []
        self.names: dict[str, str] = {}  # By person id.
        self.locales: dict[str, str] = {}  # Language settings, by person id.
        # These three are keyed by post id.
        self.posts: dict[str, Line] = {}  # With edits applied.
        self.buttons: dict[str, dict[str, Button]] = {}  # By label, including removed ones.
        self.questions: dict[str, str] = {}  # Open ones, and the sole answerer's id or "".

    def append(self, sender: str, text: str, address: Address | None = None, **fields: Any) -> Line:
        """Add a line. In a channel, one without a thread starts a thread."""
        id = str(len(self.lines) + 1)
        if address and not (address.direct or address.thread):
            address = Address(address.chat, id)
        line = Line(id=id, at=self.get_time(), sender=sender, text=text, address=address, **fields)
        self.lines.append(line)
        return line

    def get_line(self, id: str) -> Line:
        return self.lines[int(id) - 1]


def get_platform_name(id: str) -> str:
    return id.partition(":")[0]


def format_lines(lines: Sequence[Line]) -> str:
    """Return `lines` as text, with a heading at each change of thread."""
    has_many_platforms = len({get_platform_name(line.chat) for line in lines if line.chat}) > 1
    rows: list[str] = []
    thread_numbers: dict[Address, int] = {}
    previous_thread = None
    for line in lines:
        if (address := line.address) and (line.chat, address) != previous_thread:
            previous_thread = line.chat, address
            name = line.chat if has_many_platforms else address.chat
            if address.direct:
                rows.append(f"DM with {name}")
            else:
                number = thread_numbers.setdefault(address, len(thread_numbers) + 1)
                rows.append(f"#{name}, thread {number}")
        margin = f"  {line.at:%a %H:%M}  "
        rows.append(margin + repr(line).replace("\n", "\n" + " " * (len(margin) + 2)))
    return "\n".join(rows) or "(nothing was said)"
