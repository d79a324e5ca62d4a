"""What becomes of runs and questions when a post cannot be delivered."""

from hellig.engine.observer import log
from hellig.engine.threads import questions, shortage
from hellig.engine.threads.context import ThreadContext, open_run_thread
from hellig.engine.threads.eligibility import find_original, get_awaited
from hellig.locales import define_message, translate
from hellig.state.runs import Event
from hellig.state.threads import Wait
from hellig.text import literal


def fail_wait(context: ThreadContext, wait: Wait, event: Event, detail: str) -> None:
    """Fail a question that cannot be posted. A copy fails it only if too few people remain."""
    batch = context.batch
    run, found = batch.get_open_run(wait.run_key), find_original(context, wait)
    wait.post_key = ""
    if wait.original_key:
        questions.close_wait(context, wait, "")
    if not (run and found and wait.step_id in run.steps):
        return
    if wait.original_key:
        original_context, wait = found
        wait.unreachable = [*wait.unreachable, person := wait.copies.pop(context.key)]
        context = original_context
        if (count := len(get_awaited(context, wait)) + len(wait.answers)) >= (wait.quorum or 1):
            return shortage.report_unreachable(batch, run, [person])
        event, detail = (
            "unreachable",
            shortage.create_shortage_error(context, run, wait, count).notice,
        )
    batch.resolve_step(run, wait.step_id, event, str(detail))
    questions.close_wait(context, wait, define_message("No longer open."))


def abandon_thread(context: ThreadContext, reason: Exception) -> None:
    """End the runs that began here, and tell those from elsewhere."""
    batch, thread = context.batch, context.thread
    context.refill_outbox(float("inf"))
    asking = {wait.run_key for wait in thread.waits}
    run_keys = dict.fromkeys([thread.run_key, *asking, *(post.run_key for post in thread.outbox)])
    # A run that has ended is still told of a post to another chat.
    locations = {post.run_key: post.location for post in reversed(thread.outbox) if post.location}
    found = (batch.unit.get_run(key) for key in run_keys if key)
    runs = [
        run
        for run in found
        if run
        and (run.ended_at is None or (run.key in locations and run.thread_key != context.key))
    ]
    own_ids = ", ".join(run.id for run in runs if run.thread_key == context.key)
    consequence = f"Run {own_ids} ends" if own_ids else "Its unsent posts are dropped"
    log.error("Cannot post in %s: %s. %s.", context.key, str(reason).rstrip("."), consequence)
    batch.observer.failure("unreachable")
    notice = translate("I cannot post in {chat}.", chat=context.current_chat)
    advice = " ".join([notice, translate("Check the id, and that I am allowed to write there.")])
    for run in runs:
        if run.thread_key == context.key:
            run.error = run.error or f"{notice} {reason}"
            batch.request_ending(run, "failed", "")
        elif run.key not in asking:
            suffix = f" (flow {run.flow}, {locations[run.key]})" if run.key in locations else ""
            open_run_thread(batch, run, run.thread_key).post(literal(advice + suffix))
    for wait in list(thread.waits):
        asker = batch.get_open_run(wait.run_key)
        if not (asker and asker.ending and not asker.ending.is_raised):  # Or the ending closes it.
            fail_wait(context, wait, "unreachable", advice)
    thread.outbox.clear()
