"""Why a value cannot be stored or loaded."""


class UnreadableError(Exception):
    """The stored bytes do not load."""


class ClassChangedError(UnreadableError):
    """The app's class is unknown, or no longer fits the stored value. A rollback can load it."""


class UnstorableError(Exception):
    """The value cannot be stored, or would not load again."""
