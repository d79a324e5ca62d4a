"""A chat's history: one appended row per ended run, of which only the latest few are read."""

import contextlib
import itertools
import re
from typing import Any

from hellig.engine.runs.variables import Scopes, get_owner, merge_scopes
from hellig.flows.walk import every_step
from hellig.instructions import Program, from_data, to_data
from hellig.runtime import Runtime
from hellig.session import HISTORY_TURNS, Session, entry, recent
from hellig.session import Turn as SessionTurn
from hellig.state.runs import Run
from hellig.state.values import UnreadableError, ValueCodec
from hellig.store import turns
from hellig.store.unit_of_work import UnitOfWork
from hellig.text import Text

_SESSION_TURNS = 100
_QUOTE_PREFIX = "Quoted message:\n> "


def get_transcript(run: Run) -> list[dict[str, str]]:
    quoted = [entry("user", _QUOTE_PREFIX + run.quote)] if run.quote else []
    return [*quoted, entry("user", run.source), *run.transcript]


def drop_known_quotes(entries: list[dict[str, str]]) -> list[dict[str, str]]:
    """Drop each quote of an earlier entry. A quote has no markup, so only words are compared."""
    if not any(item["content"].startswith(_QUOTE_PREFIX) for item in entries):
        return entries
    seen, kept = set[str](), []
    for item in entries:
        text = item["content"].removeprefix(_QUOTE_PREFIX)
        words = " ".join(re.findall(r"[^\W_]+", text)) or text
        if text == item["content"]:
            seen.add(words)
        elif words in seen:
            continue
        kept.append(item)
    return kept


def hide_answers(values: ValueCodec, run: Run, program: bytes) -> bytes:
    """Return a run's program as the chat may keep and see it."""
    if not (run.has_hidden_answers and program):
        return program
    try:
        steps = from_data(values.load(program))
    except UnreadableError:
        return b""
    for step in every_step(steps):
        if step.op == "ask":
            step.args.pop("answer", None)
    return values.dump(to_data(steps), [])


def read_history(unit: UnitOfWork, run: Run, *, thread_only: bool) -> list[dict[str, str]]:
    """Return the recent requests, posts and answers of the run's thread and of its starter."""
    starter = "" if thread_only else get_owner(run)
    transcripts = turns.read_transcripts(unit, run.chat, run.thread_key, starter, HISTORY_TURNS)
    return drop_known_quotes(recent(itertools.chain.from_iterable(transcripts)))


def build_session(unit: UnitOfWork, values: ValueCodec, chat: str) -> Session:
    """Return a copy of the chat's Session, with everyone's variables. It holds data only."""
    scopes = Scopes()
    stored = (scopes.read_current(unit, chat, owner) for owner in turns.read_owners(unit, chat))
    scope = merge_scopes(scopes.load(unit, chat, item) for item in stored)
    finished = turns.read_finished_turns(unit, chat, _SESSION_TURNS)
    changed = {name for turn in finished for name in turn.changes}
    snapshot = _load_all(values, {name: scope[name] for name in scope if name not in changed})
    history = []
    for turn in finished:
        snapshot = snapshot | _load_all(values, turn.changes)
        with contextlib.suppress(UnreadableError):
            program = Program(
                turn.source, from_data(values.load(turn.program)) if turn.program else []
            )
            history.append(SessionTurn(turn.source, program, snapshot))
    return Session(runtime=Runtime(scope=_load_all(values, scope)), history=history)


def _load_all(values: ValueCodec, blobs: dict[str, bytes]) -> dict[str, Any]:
    loaded = {}
    for name, blob in blobs.items():
        with contextlib.suppress(UnreadableError):
            value = values.load(blob)
            loaded[name] = str(value) if isinstance(value, Text) else value
    return loaded
