"""A person who writes to the bot under test, on one platform."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path

from hellig.chat import Address, File
from hellig.testing.forms import find_field_prompt, format_answer, is_last_field, normalize_label
from hellig.testing.platform import MemoryPlatform
from hellig.testing.transcript import Line, get_platform_name

type Upload = File | str | os.PathLike[str] | None


class Person:
    """Each action returns the person's own line, once the bot has finished reacting to it."""

    def __init__(
        self,
        id: str,
        platform: MemoryPlatform,
        run_action: Callable[[Callable[[], Awaitable[Line]]], Line],
    ) -> None:
        self._platform, self._transcript = platform, platform.transcript
        self.id, self.name = id, self._transcript.names[id]
        self._run_action = run_action

    def __repr__(self) -> str:
        return f"Person({self.name!r}, id={self.id!r})"

    def says(self, text: str = "", *, channel: str = "general", file: Upload = None) -> Line:
        """Mention the bot in a channel of this person's platform, which starts a thread."""
        __tracebackhide__ = True
        name = channel.removeprefix(f"{self._platform.name}:").removeprefix("#")
        if ":" in name:
            raise ValueError(f"channel={channel!r} is not on the platform of {self!r}.")
        return self._send_message(text, Address(name), file, mention=True)

    def dms(self, text: str = "", *, file: Upload = None) -> Line:
        """Write to the bot in private."""
        __tracebackhide__ = True
        address = Address(self.id.partition(":")[2], direct=True)
        return self._send_message(text, address, file, mention=True)

    def replies(
        self, text: str = "", *, to: Line | None = None, file: Upload = None, mention: bool = False
    ) -> Line:
        """Reply to `to`, or write in the thread of this person's latest question, or the latest."""
        __tracebackhide__ = True
        questions = self._transcript.questions
        unanswered = sorted(self._iterate_unanswered(), key=lambda line: not questions[line.id])
        line = to or next(iter(unanswered), None) or next(self._iterate_visible_lines(), None)
        if not (line and line.address):
            raise AssertionError(f"{self.name} has nothing to reply to. Begin with says or dms.")
        self._require_visible(line)
        parent = line if to or line.id in questions else None
        return self._send_message(text, line.address, file, mention, parent)

    def clicks(self, label: str, *, on: Line | None = None) -> Line:
        """Click the latest button with this label, or the one `on` a post, even a closed one."""
        __tracebackhide__ = True
        transcript, questions = self._transcript, self._transcript.questions
        if on:
            self._require_visible(on)
            posts = [transcript.get_line(on.edits or on.id)]
        else:
            posts = [line for line in self._iterate_visible_lines() if line.id in questions]
            posts.sort(key=lambda post: questions[post.id] not in ("", self.id))
        if not (post := next((post for post in posts if label in post.buttons), None)):
            shown = " ".join(f"[{label}]" for post in posts for label in post.buttons)
            raise AssertionError(f"{self.name} sees no button {label!r}. Shown: {shown or 'none'}.")
        return self._run_action(lambda: self._platform.deliver_click(self.id, label, post))

    def fills_in(self, values: Mapping[str, object] = frozendict(), /, **more: object) -> None:
        """Answer the open form by label, skipping other fields. It stops at a refused value.

        A label's case is ignored, and `_` stands for a space.
        """
        __tracebackhide__ = True
        given = {normalize_label(label): value for label, value in {**values, **more}.items()}
        answered: list[str] = []
        last_id = 0
        while found := find_field_prompt(self._iterate_visible_lines(), last_id):
            line, label = found
            answered.append(key := normalize_label(label))
            if (value := given.get(key)) is None and "Skip" not in line.buttons:
                raise AssertionError(f"The form needs {label!r}. Pass it to fills_in.")
            if isinstance(value, File | os.PathLike):
                last_id = int(self.replies(to=line, file=value).id)
            else:
                last_id = int(self.replies(format_answer(value), to=line).id)
            if not is_last_field(line):
                continue
            if unknown := given.keys() - answered:
                raise AssertionError(f"The form did not ask for {min(unknown)!r}: {answered}.")
            return
        if not answered:
            raise AssertionError(f"{self.name} has no open form.")

    def _send_message(
        self, text: str, to: Address, file: Upload, mention: bool, parent: Line | None = None
    ) -> Line:
        __tracebackhide__ = True
        if file is not None and not isinstance(file, File):
            file = File(Path(file).name, Path(file).read_bytes())
        return self._run_action(
            lambda: self._platform.deliver_message(
                self.id, text, to, file=file, mention=mention, parent=parent
            )
        )

    def _can_see(self, line: Line) -> bool:
        """Return whether `line` is on this person's platform, and not in someone else's DM."""
        if line.address and line.address.direct:
            return line.chat == self.id
        return get_platform_name(line.chat) == self._platform.name

    def _require_visible(self, line: Line) -> None:
        __tracebackhide__ = True
        if not self._can_see(line):
            raise AssertionError(f"{self!r} cannot see {line!r}, which is in {line.chat}.")

    def _iterate_visible_lines(self) -> Iterator[Line]:
        """Yield the newest first."""
        return filter(self._can_see, reversed(self._transcript.lines))

    def _iterate_unanswered(self) -> Iterator[Line]:
        superseded = set()  # Threads that have a later question, or a later line by this person.
        for line in self._iterate_visible_lines():
            answerer = self._transcript.questions.get(line.id)
            if answerer in ("", self.id) and line.address not in superseded:
                yield line
            if answerer is not None or line.sender == self.name:
                superseded.add(line.address)
