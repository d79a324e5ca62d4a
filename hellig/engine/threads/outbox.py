"""The rules for a thread's outbox: what goes next, when, and what each result means."""

import msgspec
from msgspec import Struct

from hellig.chat import Address, BadFormat, Moved, Refused, RetryLater, Sent, Unreachable
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.observer import log
from hellig.engine.platform import Platform
from hellig.engine.threads import chat_aliases, rate_limits, undeliverable
from hellig.engine.threads.context import ThreadContext, find_thread, get_route_id
from hellig.locales import translate
from hellig.state.records import create_id
from hellig.state.runs import get_run_id
from hellig.state.threads import OutboxItem, Wait
from hellig.text import join

_EDIT_RETRY_COUNT = 4
_MAX_BACKOFF_SECONDS = 5 * limits.MINUTE
_MAX_SHARED_BACKOFF_SECONDS = 2
_SLOT_SECONDS = 2  # A slot that was missed by more than this, as in downtime, is reserved anew.
_SLOW_SEND_SECONDS = 1.5  # Intake waits only a little longer to learn where a reply belongs.
# How far ahead a post may reserve a platform slot: background work leaves room for live replies.
_LIVE_HORIZON_SECONDS, _BACKGROUND_HORIZON_SECONDS = 10, 1

_decode_sent = msgspec.json.Decoder(Sent).decode


class Delivery(Struct):
    """One attempt at one chunk of a post. The worker fills in the result."""

    platform: Platform
    key: str
    address: Address
    post: OutboxItem
    send_at: float
    uncertain_since: float | None  # When an earlier attempt of unknown outcome began.
    target: Sent | None  # The post to edit.
    job_id: int
    is_urgent: bool  # More than the result's record is waiting for it.
    locale: str
    draft_handle: str = ""
    is_last_part: bool = True
    sent: Sent | None = None
    error: Exception | None = None


def _get_post_route(context: ThreadContext, key: str) -> str:
    return get_route_id(context.batch, context.chat, context.thread.address.chat, f"post:{key}")


def _find_wait(context: ThreadContext, post: OutboxItem) -> Wait | None:
    for wait in context.thread.waits:
        if wait.id == post.wait_id:
            return wait
    return None


def _convert_to_post(post: OutboxItem) -> None:
    """A flow's edit must show, so one that cannot be made becomes a new post in its place."""
    post.key, post.is_editable, post.tried_at, post.failure_count = create_id(9), True, None, 0


def start_delivery(context: ThreadContext) -> None:
    """Mark the first post as being tried and hand it to a worker, if its time has come."""
    thread, platform, batch, now = context.thread, context.platform, context.batch, context.now
    assert platform
    target = None
    while True:
        if not thread.outbox:
            context.refill_outbox()
        if not thread.outbox:
            return
        post = thread.outbox[0]
        if not post.edits or post.is_editable:
            break
        stored = batch.unit.get_route(context.chat, _get_post_route(context, post.edits))
        if stored and platform.edits:
            target = _decode_sent(stored)
            break
        if post.run_key:
            _convert_to_post(post)
        else:
            del thread.outbox[0]
    if (send_at := _reserve_send_time(context, platform, post)) is None:
        return
    uncertain_since, post.has_slot = post.tried_at, False
    if post.tried_at is None:
        post.tried_at = now
        if post.wait_id and not post.part and (wait := _find_wait(context, post)):
            wait.answer_after_order = thread.latest_order
    is_urgent = len(thread.outbox) > 1 or thread.overflow != (0, 0) or not thread.address.direct
    delivery = Delivery(
        platform,
        context.key,
        thread.address,
        msgspec.structs.replace(post),  # Later batches change the stored one in place.
        send_at,
        uncertain_since,
        target,
        batch.job_id,
        is_urgent,
        thread.locale,
    )
    if post.draft:
        delivery.draft_handle = post.draft.handle
    thread.job_id = batch.add_work(context.key, delivery)


def _reserve_send_time(
    context: ThreadContext, platform: Platform, post: OutboxItem
) -> float | None:
    """A chat waits for its own slot before it takes the platform's, so it cannot starve others."""
    now = context.now
    if (hold := rate_limits.get_hold(context)) > now and hold > post.not_before:
        post.not_before, post.has_slot = hold, False
    if post.not_before > now:
        return None
    has_slot = post.has_slot and now - post.not_before < _SLOT_SECONDS
    if (
        platform.chat_rates
        and not has_slot
        and (slot := rate_limits.reserve_chat_slot(context)) > now
    ):
        post.not_before, post.has_slot = slot, True
        return None
    if not platform.platform_rates:
        return now
    is_live = now - context.thread.active_at < 2 * limits.MINUTE and context.thread.latest_order
    horizon = _LIVE_HORIZON_SECONDS if is_live else _BACKGROUND_HORIZON_SECONDS
    if (slot := rate_limits.reserve_platform_slot(context, horizon)) <= now + horizon:
        return slot
    interval = max(rate.interval for rate in platform.platform_rates)
    post.not_before = platform.deferred_until = max(
        platform.deferred_until + interval, slot - horizon
    )
    post.has_slot = False
    return None


def record_delivery(batch: Batch, delivery: Delivery) -> None:
    context = find_thread(batch, delivery.key)
    if not context or context.thread.job_id != delivery.job_id:
        return
    thread, error = context.thread, delivery.error
    thread.job_id = 0
    if thread.inbox:
        batch.schedule(context.key)
    if not thread.outbox or thread.outbox[0].key != delivery.post.key:
        return
    post = thread.outbox[0]
    if post.draft and delivery.draft_handle:
        post.draft.handle = delivery.draft_handle
    if error is None:
        return _record_success(context, post, delivery)
    is_edit = delivery.target is not None
    if isinstance(error, RetryLater | BadFormat | Moved):
        post.tried_at = delivery.uncertain_since  # This attempt is known not to have posted.
    if isinstance(error, Moved):
        chat_aliases.move_chat(batch, context.current_chat, error.chat, keeps_ids=False)
    elif isinstance(error, BadFormat) and post.plain_from is None:
        log.warning("Formatting was refused in %s (%s); sending plain text.", context.key, error)
        post.plain_from = post.part
    elif isinstance(error, Unreachable) and not is_edit:
        undeliverable.abandon_thread(context, error)
    elif not (isinstance(error, Refused | BadFormat | Unreachable) or _is_hopeless(context, post)):
        _schedule_retry(context, post, error)
    elif is_edit and post.run_key:
        _convert_to_post(post)
    else:
        _drop_post(context, post, error)


def _is_hopeless(context: ThreadContext, post: OutboxItem) -> bool:
    if post.edits and not post.run_key:  # A stale button is harmless, and other posts are waiting.
        return post.failure_count >= _EDIT_RETRY_COUNT
    return post.failure_count > 100 and context.now - post.at > limits.SEND_SECONDS


def _schedule_retry(context: ThreadContext, post: OutboxItem, error: Exception) -> None:
    context.batch.observer.failure("send")
    delay = min(0.5 * 2 ** min(post.failure_count, 20), _MAX_BACKOFF_SECONDS)
    post.failure_count += 1
    if isinstance(error, RetryLater) and error.after is not None:
        if error.everywhere:  # Threads compete for one limit, and the losers must not starve.
            delay = min(delay, _MAX_SHARED_BACKOFF_SECONDS)
        delay = max(error.after, delay if post.failure_count > 3 else 0)
        rate_limits.add_hold(context, error.after, error.everywhere)
    post.not_before = context.now + delay
    cause = str(error) or type(error).__name__
    log.warning("A post in %s failed (%s); trying again in %.1f s.", context.key, cause, delay)


def _drop_post(context: ThreadContext, post: OutboxItem, error: Exception) -> None:
    del context.thread.outbox[0]
    context.batch.observer.failure("refused")
    log.warning("A post in %s was refused: %s", context.key, error)
    if wait := _find_wait(context, post):
        undeliverable.fail_wait(
            context,
            wait,
            "rejected",
            "\n".join([translate("I could not post my question."), str(error)]),
        )
    elif post.run_key:
        notice = (
            translate("The platform refused a file that I tried to post.")
            if post.file
            else translate("The platform refused a message that I tried to post.")
        )
        context.notify(join([notice, translate("(error {id})", id=get_run_id(post.run_key))], " "))


def _record_success(context: ThreadContext, post: OutboxItem, delivery: Delivery) -> None:
    sent, thread = delivery.sent, context.thread
    wait = _find_wait(context, post) if post.wait_id else None
    if sent and not post.aside:
        if not thread.backfill_cursor:
            thread.backfill_cursor = sent.order
        if not thread.address.direct:
            is_slow = context.now - (post.tried_at or context.now) > _SLOW_SEND_SECONDS
            _link_post(context, sent, is_slow or delivery.uncertain_since is not None)
    # After an uncertain send that may have been doubled, the first copy could be answered too.
    is_exact = delivery.uncertain_since is None or delivery.platform.limits.exactly_once
    if wait and sent and is_exact and not post.part:
        wait.answer_after_order = sent.order
    if not delivery.is_last_part:
        post.part += 1
        post.tried_at, post.failure_count, post.draft = None, 0, None
        return
    if sent and post.is_editable and not post.part:  # Of several chunks, none stands for the whole.
        route, value = _get_post_route(context, post.edits or post.key), msgspec.json.encode(sent)
        context.batch.unit.put_route(
            context.chat, route, value.decode(), _get_route_lifetime(context)
        )
    del thread.outbox[0]
    if wait:
        wait.is_shown, wait.post_id = True, sent.id if sent else ""


def _get_route_lifetime(context: ThreadContext) -> float:
    deadlines = [wait.deadline for wait in context.thread.waits]
    return limits.ROUTE_SECONDS + max([context.now, *deadlines]) - context.now


def _link_post(context: ThreadContext, sent: Sent, is_uncertain: bool) -> None:
    """Note where the conversation now goes on, so that replies find it."""
    thread, batch = context.thread, context.batch
    thread.loose = sent.loose
    links = {sent.id} if sent.loose else set()
    if not thread.address.thread and (root := sent.thread or (sent.id if sent.loose else "")):
        thread.address = msgspec.structs.replace(thread.address, thread=root)
        if is_uncertain:  # Replies that came before the thread was known are in its history.
            thread.generation = -1
    if thread.address.thread and not context.key.endswith(f"|{thread.address.thread}"):
        links.add(thread.address.thread)
    for id in links:
        route = get_route_id(batch, context.chat, thread.address.chat, id)
        batch.unit.put_route(context.chat, route, context.key, _get_route_lifetime(context))
