"""Stored variables. A chat has one shared scope, and one for each person who started a run."""

from hellig.state.records import Record

DELETED = b""

type Variables = dict[str, tuple[int, bytes]]
"""A write stamp and a value's pickle by name, oldest first. Across scopes, the later one wins."""


class Scope(Record):
    """A large scope is written once as a snapshot, and its users store only what changed since."""

    snapshot_id: str = ""
    changes: Variables = {}


class RunInput(Record):
    """What a run began with. It never changes."""

    chat: str
    program: bytes
    shared_scope: Scope
    own_scope: Scope
