"""How a request to a platform failed. Adapters classify; the engine decides.

Any other exception means that the outcome is unknown. No message may hold a token.
"""


class RetryLater(Exception):
    """The platform did not take it, and may later."""

    def __init__(self, reason: str, after: float | None = None, everywhere: bool = False) -> None:
        super().__init__(reason)
        self.after = after  # The platform's own Retry-After; without it the engine backs off.
        self.everywhere = everywhere  # The wait binds all chats, not just this one.


class BadFormat(Exception):
    """The platform refused the formatting. The engine tries once more as plain text."""


class Refused(Exception):
    """The platform will never take this one: too large, filtered, or no longer there to edit."""


class UnlistableGroupError(Refused):
    """A group's members can be tested, but not listed. The message is shown in the chat."""


class Unreachable(Exception):
    """Nothing can be posted here again: kicked, blocked, archived or deleted."""


class Moved(Exception):
    """The chat has a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat is now {chat}")
        self.chat = chat
