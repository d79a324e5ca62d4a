"""Where lines come from and posts go: a pipe, or a person at a prompt."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from hellig.engine.workers.pool import Pool


class Pipe:
    """Prints the bot's posts and nothing else."""

    interactive = False

    def __init__(self) -> None:
        self.console = Console(soft_wrap=True)
        self._pool = Pool()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        # Never closed, and not `sys.stdin`: a thread may still be reading it at exit.
        self._input = open(0, encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        yield

    async def read(self, speaker: str) -> str | None:
        """Return the next line, or None at the end."""
        line = await self._pool.call(self._input.readline)
        return line.removesuffix("\n") if line else None

    def show(self, text: Text) -> None:
        print(self._styled(text), flush=True)

    def preview(self, text: Text | None) -> None:
        """Show a reply in the making; None only says that the bot is at work."""

    def _styled(self, text: Text) -> str:
        with self.console.capture() as captured:
            self.console.print(text, end="")
        return captured.get()


class Prompt(Pipe):
    """Keeps a prompt with line editing open below the posts, even while the bot works."""

    interactive = True

    def __init__(self, commands: Sequence[str]) -> None:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter

        super().__init__()
        self._session: PromptSession[str] = PromptSession(
            completer=WordCompleter(list(commands), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            refresh_interval=0.5,
        )
        self._preview, self._busy_until = Text(), 0.0

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        from prompt_toolkit.patch_stdout import StdoutProxy

        # The log, and whatever tools print, must go above the prompt too.
        with (
            StdoutProxy(sleep_between_writes=0.01, raw=True) as above,
            contextlib.redirect_stdout(above),
            contextlib.redirect_stderr(above if sys.stderr.isatty() else sys.stderr),
        ):
            yield

    async def read(self, speaker: str) -> str | None:
        from prompt_toolkit.formatted_text import ANSI

        def message() -> ANSI:
            above = Text() if self._session.app.is_done else self._above()
            return ANSI(self._styled(Text.assemble(above, (f"{speaker}> ", "bold green"))))

        await asyncio.sleep(0.03)  # Posts that are on their way are printed first.
        try:
            return await self._session.prompt_async(message, handle_sigint=False)
        except EOFError, KeyboardInterrupt:
            return None

    def _above(self) -> Text:
        if self._preview:
            lines = self._preview.wrap(self.console, max(self.console.width - 1, 1))
            return Text("\n").join([*lines[-max(self.console.height - 4, 1) :], Text()])
        return Text("working…\n", "dim") if time.monotonic() < self._busy_until else Text()

    def show(self, text: Text) -> None:
        self._preview, self._busy_until = Text(), 0.0
        super().show(text)

    def preview(self, text: Text | None) -> None:
        self._preview, self._busy_until = text or self._preview, time.monotonic() + 2.5
        self._session.app.invalidate()
