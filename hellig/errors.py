"""The errors that Hellig raises on purpose."""

from hellig.values import Person


class ConfigError(Exception):
    """The app, its settings or its store are wrong. The message names the cause and the fix."""


class RunError(Exception):
    """End the run and show `notice` in its thread; `detail` goes to the log only.

    Any other exception ends the run too, but the thread sees none of its text.
    """

    def __init__(self, notice: str, detail: str = "") -> None:
        super().__init__(notice, detail)
        self.notice = notice
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.notice} {self.detail}".rstrip()


class HaltError(Exception):
    """Raised by `done`; the runtime catches it and skips the rest of the program."""


class ApprovalDenied(RunError):
    """An approver answered `Deny`. Uncaught, it ends the run with a plain notice."""

    def __init__(self, notice: str, person: Person) -> None:
        super().__init__(notice)
        self.person = person


class UnreachableError(RunError):
    """Nothing can be posted in the chat that a question was meant for."""


class WaitTimeoutError(TimeoutError):
    """The `timeout` of a question, a signal or a message passed."""


class FlowError(RunError):
    """A Python flow did what cannot be made durable. The notice has the line and the fix."""
