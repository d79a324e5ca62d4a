"""How a program talks to a person when no `Bot` is serving it."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class IO(Protocol):
    def say(self, text: str) -> None: ...

    def ask(self, prompt: str) -> str: ...


class TerminalIO:
    def say(self, text: str) -> None:
        print(text)

    def ask(self, prompt: str) -> str:
        return input(f"{prompt}\n> ")
