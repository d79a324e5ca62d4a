"""A chat's variables: a scope that all share, and one for each starter.

Past a size, a scope is written once as a snapshot, which the Session and its runs share, so that
a turn does not copy megabytes.
"""

import time
from collections.abc import Iterable

from cachetools import LRUCache

from hellig.engine import limits
from hellig.errors import RunError
from hellig.locales import define_message, translate
from hellig.state.records import create_id
from hellig.state.runs import Run
from hellig.state.scopes import DELETED, RunInput, Scope, Variables
from hellig.store import retention
from hellig.store.unit_of_work import UnitOfWork

SNAPSHOT_PAST_BYTES = 32_000
LOST_STATE_NOTICE = define_message("I lost my place in this conversation. Please start again.")

_EMPTY_SCOPE = Scope()  # A write replaces a scope, so this one stays empty.


def get_owner(run: Run) -> str:
    """Return whose scope a run writes. Only one person is in a DM, so it has one scope."""
    return "" if run.address.direct else run.starter


def _apply_changes(variables: Variables, changes: Variables) -> Variables:
    result = dict(variables)
    for name, item in changes.items():
        result.pop(name, None)  # So that the order is by last write.
        if item[1] != DELETED:
            result[name] = item
    return result


def merge_scopes(scopes: Iterable[Variables]) -> dict[str, bytes]:
    """Return each variable's latest value among `scopes`."""
    latest: Variables = {}
    for variables in scopes:
        for name, item in variables.items():
            if name not in latest or item[0] >= latest[name][0]:
                latest[name] = item
    return {name: blob for name, (_, blob) in latest.items()}


class Scopes:
    def __init__(self) -> None:
        self._snapshots = LRUCache[str, Variables](4)

    def _find_snapshot(self, unit: UnitOfWork, chat: str, id: str) -> Variables | None:
        if id not in self._snapshots and (snapshot := unit.snapshots.get(chat, id)) is not None:
            self._snapshots[id] = snapshot
        return self._snapshots.get(id)

    def load(self, unit: UnitOfWork, chat: str, scope: Scope) -> Variables:
        if not scope.snapshot_id:
            return scope.changes
        if (snapshot := self._find_snapshot(unit, chat, scope.snapshot_id)) is None:
            raise RunError(
                translate(LOST_STATE_NOTICE), f"The scope snapshot {scope.snapshot_id} is missing."
            )
        return _apply_changes(snapshot, scope.changes)

    def read_current(self, unit: UnitOfWork, chat: str, owner: str) -> Scope:
        """Return `owner`'s scope. If its snapshot was set aside, only later changes remain."""
        scope = unit.sessions.get(chat, owner) or _EMPTY_SCOPE
        if scope.snapshot_id and self._find_snapshot(unit, chat, scope.snapshot_id) is None:
            return Scope("", _apply_changes({}, scope.changes))
        return scope

    def create_input(self, unit: UnitOfWork, run: Run, program: bytes) -> RunInput:
        """Return a program with the variables that `run` may see now."""
        owner = get_owner(run)
        own_scope = self.read_current(unit, run.chat, owner) if owner else _EMPTY_SCOPE
        return RunInput(run.chat, program, self.read_current(unit, run.chat, ""), own_scope)

    def load_inherited(self, unit: UnitOfWork, input: RunInput) -> dict[str, bytes]:
        scopes = [s for s in (input.shared_scope, input.own_scope) if s.changes or s.snapshot_id]
        return merge_scopes([self.load(unit, input.chat, s) for s in scopes]) if scopes else {}

    def write(self, unit: UnitOfWork, chat: str, owner: str, values: dict[str, bytes]) -> list[str]:
        """Store `values`; return the names that were dropped to stay within the limits."""
        before = self.read_current(unit, chat, owner)
        variables, stamp = self.load(unit, chat, before), time.time_ns()
        changes = {name: (stamp, blob) for name, blob in values.items()}
        variables = _apply_changes(variables, changes)
        size, dropped = sum([len(blob) for _, blob in variables.values()]), []
        while len(variables) > limits.SCOPE_VARIABLES or size > limits.SCOPE_BYTES:
            dropped.append(oldest := next(iter(variables)))
            size -= len(variables.pop(oldest)[1])
        scope = Scope(before.snapshot_id, variables)
        if before.snapshot_id:
            kept = {name: item for name, item in before.changes.items() if name not in changes}
            scope.changes = kept | changes | dict.fromkeys(dropped, (stamp, DELETED))
        if (
            sum([len(name) + len(item[1]) for name, item in scope.changes.items()])
            > SNAPSHOT_PAST_BYTES
        ):
            scope = Scope(create_id(12))
            unit.snapshots.put((chat, scope.snapshot_id), variables)
            self._snapshots[scope.snapshot_id] = variables
            unit.after_flush[retention.delete_unused_snapshots, chat] = None
        unit.sessions.put((chat, owner), scope)
        return dropped
