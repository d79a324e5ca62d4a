"""The rules for showing an agent's reply while it is being written."""

from dataclasses import dataclass

from hellig.chat import Address
from hellig.engine.batch import Batch
from hellig.engine.platform import Platform
from hellig.engine.threads import rate_limits
from hellig.engine.threads.context import find_thread, open_run_thread
from hellig.state.records import create_id
from hellig.state.threads import Draft


@dataclass(slots=True)
class Preview:
    """One update of a streaming reply. The worker fills in the result."""

    platform: Platform
    key: str
    run_key: str
    address: Address
    anchor: str
    text: str
    draft: Draft
    is_first: bool
    job_id: int
    handle: str = ""
    hold_seconds: float = 0


def start_preview(batch: Batch, run_key: str, step_id: str, text: str) -> bool:
    """Hand an update to a worker, if the thread is free to send one. Return whether it was."""
    run = batch.get_open_run(run_key)
    if not (run and step_id in run.steps):
        return False
    if (
        run.draft
        and not run.checkpoint
        and run.draft.step_id != step_id
        and run.draft.step_id in run.steps
    ):
        return False  # Another task's reply is streaming.
    if run.has_private_answers:  # A growing text may end halfway through a private value.
        return False
    context = open_run_thread(batch, run, run.thread_key)
    thread, platform, now = context.thread, context.platform, batch.now
    if (
        not platform
        or thread.job_id
        or thread.outbox
        or not (thread.address.thread or thread.address.direct)
    ):
        return False
    if (
        rate_limits.get_hold(context) > now
        or rate_limits.reserve_chat_slot(context, horizon=0) > now
        or rate_limits.reserve_platform_slot(context, horizon=0) > now
    ):
        return False
    is_first, draft = run.draft is None, run.draft or Draft(create_id(9), now)
    run.draft, draft.step_id = draft, step_id
    place = context.key, run.key, thread.address, thread.anchor
    preview = Preview(platform, *place, text, draft, is_first, batch.job_id, draft.handle)
    thread.job_id = batch.add_work(context.key, preview)
    return True


def record_preview(batch: Batch, preview: Preview) -> None:
    context, run = find_thread(batch, preview.key), batch.get_open_run(preview.run_key)
    if not context or context.thread.job_id != preview.job_id:
        return
    context.thread.job_id = 0
    for draft in (run and run.draft, *(post.draft for post in context.thread.outbox)):
        if draft and draft.key == preview.draft.key:
            draft.handle = preview.handle
    if preview.hold_seconds:
        rate_limits.add_hold(context, preview.hold_seconds)
