"""Converts one format-1 thread into a thread, a run, a journal and a wait."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hellig.chat import Address, Attachment, Button, Message
from hellig.state.records import StoredText
from hellig.state.runs import Checkpoint, JournalEntry, Run, Step
from hellig.state.threads import (
    Draft,
    InboxItem,
    OutboxItem,
    QueuedStart,
    Thread,
    Wait,
    get_chat_id,
)
from hellig.state.values import UnreadableError
from hellig.store.migrations import format1_records as old

_COMMAND = re.compile(r"[/!]([\w-]{1,32})(?!\S)")


@dataclass(slots=True)
class ConvertedThread:
    thread: Thread
    run: Run | None = None
    journal: list[JournalEntry] = field(default_factory=list)


def parse_flow_name(source: str) -> str:
    """Return the flow that `source` names. Without the app, only a command is recognizable."""
    return match[1].lower() if (match := _COMMAND.match(source)) else ""


def _copy_as(record: Any, shape: Any) -> Any:
    """Convert a record to the current type that has the same fields."""
    return record and msgspec.convert(record, shape, from_attributes=True)


def convert_thread(key: str, source: old.Thread, due: float | None, job_id: int) -> ConvertedThread:
    """`job_id` is given to the step that was running, if there is one."""
    # A post is identified by its key now. One that is already sent takes its question's id.
    post_keys = {post.asks: post.key for post in source.outbox}
    thread = Thread(
        _copy_as(source.address, Address),
        source.active,
        generation=source.synced,
        anchor=source.anchor,
        loose=source.loose,
        inbox=[_convert_inbox_item(held) for held in source.inbox],
        outbox=[_convert_post(get_chat_id(key), post, post_keys) for post in source.outbox],
        due=due,
        latest_order=source.latest,
        backfill_cursor=source.cursor,
        backfill_failure_count=source.history_failures,
        backfill_not_before=source.history_not_before,
        cancelled_before_order=source.taken_back,
    )
    if source.run is None:
        return ConvertedThread(thread)
    run = _convert_run(key, thread.address, source.run)
    thread.run_key = run.key
    journal = list(_convert_journal(source.run))
    run.journal_length = len(journal)
    if waiting := source.run.waiting:
        step_id, entry = _get_open_entry(source.run)
        digest = _select_digest(entry)
        run.steps[step_id] = Step(
            "ask", run.started_at, entry.name, digest, start_sequence=len(journal), thread_key=key
        )
        run.status, run.is_runnable, run.due = "waiting", False, None
        thread.waits = [_convert_wait(run, step_id, waiting, post_keys.get(waiting.id, waiting.id))]
    elif (job := source.run.job) and job.kind == "op":
        run.job_id = job_id
    elif job:
        step_id = "compile" if job.kind == "compile" else _get_open_entry(source.run)[0]
        run.steps[step_id] = Step(
            job.kind,
            run.started_at,
            job.name,
            start_sequence=len(journal),
            is_call=True,
            job_id=job_id,
            retry_safe=job.retry_safe,
            attempt_count=1,
        )
    return ConvertedThread(thread, run, journal)


def find_sent_questions(source: old.Thread) -> dict[str, tuple[old.Sent, float]]:
    """Return the sent posts that may yet be edited, and when they are last needed, by post key."""
    found = {post.edits: (post.target, post.at) for post in source.outbox if post.target}
    if source.run and (waiting := source.run.waiting) and waiting.sent:
        found[waiting.id] = waiting.sent, waiting.deadline
    return found


def _convert_inbox_item(held: old.Held) -> InboxItem:
    item = InboxItem(held.at, _copy_as(held.message, Message))
    if start := held.start:
        flow = parse_flow_name(start.source)
        item.start = QueuedStart(start.source, flow, start.program, start.values)
    return item


def _convert_post(chat: str, post: old.Outgoing, post_keys: dict[str, str]) -> OutboxItem:
    return OutboxItem(
        post.key,
        _copy_as(post.words, StoredText),
        post.at,
        anchor=post.anchor,
        run_key=post.run and f"{chat}||{post.run}",
        file=_copy_as(post.file, Attachment),
        buttons=_copy_as(post.buttons, list[Button]),
        wait_id="hint" if post.asks == "again" else post.asks,
        asked=post.asked,
        aside=post.aside,
        is_editable=bool(post.asks and post.buttons),
        edits=post.edits and post_keys.get(post.edits, post.edits),
        draft=_copy_as(post.draft, Draft),
        plain_from=post.plain_from,
        part=post.part,
        tried_at=post.tried_at,
        failure_count=post.failures,
        not_before=post.not_before,
        has_slot=post.has_slot,
    )


def _convert_run(thread_key: str, address: Address, run: old.Run) -> Run:
    tainted = [name for name in run.bound if name.startswith("_")]
    awaits_private_answer = bool(run.waiting and run.waiting.var.startswith("_"))
    return Run(
        run.id,
        get_chat_id(thread_key),
        thread_key,
        address,
        run.source,
        run.started_at,
        flow=parse_flow_name(run.source),
        checkpoint=Checkpoint(run.path, run.steps, unmerged=run.private, tainted=tainted),
        starter=run.starter,
        user=run.starter,
        user_name=run.starter_name,
        chat_name=run.chat_name,
        images=_copy_as(run.images, list[Attachment]),
        variables=run.bound,
        due=run.started_at,
        approver=run.approver,
        has_hidden_answers=run.discreet,
        has_private_inputs=bool(tainted) or awaits_private_answer,
        crash_count=run.crashes,
        post_count=run.posts,
        draft=_copy_as(run.draft, Draft),
        transcript=run.said,
    )


def _convert_journal(run: old.Run) -> Iterator[JournalEntry]:
    """Format 1 kept only the current instruction's entries, without times."""
    for index, entry in enumerate(run.journal):
        if entry.result is not None or entry.kind == "say":
            yield JournalEntry(
                f"{run.steps}.{index}",
                "failed" if entry.failed else "completed",
                run.started_at,
                entry.kind,
                entry.name,
                _select_digest(entry),
                result=entry.result,
                people=[run.approver]
                if entry.kind == "ask" and entry.name and run.approver
                else [],
                started_at=run.started_at,
                start_sequence=index,
            )


def _select_digest(entry: old.Entry) -> str:
    """Keep only the digests of texts that format 2 computes in the same way."""
    return entry.digest if entry.kind in ("say", "ask") and not entry.name else ""


def _get_open_entry(run: old.Run) -> tuple[str, old.Entry]:
    if not run.journal or run.journal[-1].result is not None:
        raise UnreadableError(f"run {run.id} has an open step that its journal lacks")
    return f"{run.steps}.{len(run.journal) - 1}", run.journal[-1]


def _convert_wait(run: Run, step_id: str, waiting: old.Waiting, post_key: str) -> Wait:
    is_shared = waiting.each or waiting.by not in ("", "starter")
    return Wait(
        waiting.id,
        run.key,
        step_id,
        _copy_as(waiting.words, StoredText),
        waiting.deadline,
        choices=waiting.choices,
        type=waiting.type,
        by=waiting.by,
        each=waiting.each,
        quorum=1 if waiting.approves else 0,
        sole_answerer="" if is_shared else run.starter,
        is_private=waiting.var.startswith("_"),
        default=waiting.default,
        remind=waiting.remind,
        remind_at=waiting.remind_at,
        approves=waiting.approves,
        post_key=post_key,
        post_id=waiting.sent.id if waiting.sent else "",
        page_size=waiting.per_page,
        is_shown=waiting.shown,
        answer_after_order=waiting.floor,
        refused=waiting.told,
        answers=waiting.answers,
    )
