"""Decides which messages are Hellig's when it shares a connection with a host."""

import re

from hellig.chat import Message
from hellig.engine import limits
from hellig.engine.access import ADMIN
from hellig.engine.app import App
from hellig.engine.batch import Batch
from hellig.engine.claim_index import RETENTION_SECONDS, get_address_key, get_waiting_key
from hellig.engine.dispatch import commands
from hellig.engine.platform import Platform
from hellig.engine.threads import answers
from hellig.engine.threads.context import ThreadContext, get_route_id
from hellig.engine.threads.eligibility import could_answer, is_asked_by_name, is_awaited
from hellig.engine.threads.routing import Route
from hellig.flows.flow import NOBODY
from hellig.state.threads import Wait
from hellig.store import claims, queries

DECLINED = sentinel("DECLINED")
"""The message belongs to the host."""

_FIRST_WORD = re.compile(r"\s*+[/!]?(\S+)")
_COMMAND = re.compile(r"\s*+[/!][\w-]+(?!\S)")
_CLOCK_SKEW_SECONDS = 2


def names_chat_flow(app: App, text: str) -> bool:
    """Return whether `text` starts a flow that a chat may start. Other names are the host's."""
    flow = app.flows.get(match[1]) if (match := _FIRST_WORD.match(text)) else None
    return flow is not None and flow.allow != NOBODY and app.starts_flow(text)


def claim_message(
    batch: Batch, platform: Platform, chat: str, route: Route, message: Message, is_live: bool
) -> bool:
    """Return whether `message` is Hellig's. A redelivery or a backfill gets the same result."""
    unit, context = batch.unit, route.context
    declined_id = f"host:{get_route_id(batch, chat, message.address.chat, message.id)}"
    if unit.get_route(chat, declined_id):
        return False
    is_built_in = bool(commands.find_command(message.text, batch.app))
    if is_built_in:
        is_start = message.text.strip()[1:].lower() == "start"
        is_claimed = not is_start and _has_run(batch, chat, context, message.sender)
    elif message.addressed and names_chat_flow(batch.app, message.text):
        is_claimed = True
    else:
        is_claimed = (
            context is not None
            and not _COMMAND.match(message.text)
            and _is_answer(context, message, is_live)
        )
    if is_claimed:
        key = get_address_key(message.address, message.loose)
        batch.claim_keys.setdefault(platform.name, set()).add(key)
    elif is_built_in or (context and context.thread.waits):
        # Read again from history, it could be judged against a later run or role.
        unit.put_route(chat, declined_id, "declined", limits.ROUTE_SECONDS)
    return is_claimed


def _has_run(batch: Batch, chat: str, context: ThreadContext | None, person: str) -> bool:
    """Return whether `person` has a part in an open run in `chat`."""
    if context and any(is_awaited(context, wait, person) for wait in context.thread.waits):
        return True
    run = batch.get_open_run(context.thread.run_key) if context else None
    may_be_admin = ADMIN in batch.app.access.dynamic_roles or batch.app.access.has_role(
        person, ADMIN
    )
    if run and (person in (run.user, *run.requesters) or may_be_admin):
        return True
    is_direct = context is None or context.thread.address.direct
    keys = queries.find_open_run_keys(batch.unit, starter=person)
    if any(key.startswith(f"{chat}||") for key in keys):
        return True
    keys = queries.find_open_run_keys(batch.unit, chat=chat) if is_direct else []
    return any(run and run.user == person for run in map(batch.get_open_run, keys))


def _is_answer(context: ThreadContext, message: Message, is_live: bool) -> bool:
    thread, sender = context.thread, message.sender
    access = context.batch.app.access  # Dynamic roles are looked up only after the claim.
    is_admitted = access.admits(message, context.current_chat, context.chat) or access.dynamic_roles
    earliest = float("inf") if is_live else message.sent_at + _CLOCK_SKEW_SECONDS
    if thread.is_listening and is_admitted and thread.listening_since <= earliest:
        return True

    def follows_question(wait: Wait) -> bool:
        if wait.is_shown:
            return not 0 < message.order <= wait.answer_after_order
        posts = (post for post in thread.outbox if post.wait_id == wait.id)
        return any(post.tried_at and post.tried_at <= earliest for post in posts)

    return any(
        not (wait.is_remote or (wait.form and wait.form.is_modal))
        and follows_question(wait)
        and (
            is_awaited(context, wait, sender)
            or (
                could_answer(context, wait, sender)
                and answers.fits_question(context, wait, message)
            )
        )
        and (is_admitted or is_asked_by_name(context, wait, sender))
        and (
            context.is_blocking(wait)
            or (message.reply_to and message.reply_to == wait.post_id)
            or answers.fits_question(context, wait, message)
        )
        for wait in thread.waits
    )


def append_claim_keys(batch: Batch) -> None:
    """Log the keys of the threads that this batch leaves waiting, and of the messages it took."""
    for thread_key in batch.touched_threads:
        platform = batch.platforms.find(thread_key)
        if platform and platform.claims and (thread := batch.unit.get_thread(thread_key)):
            thread.listening_since = thread.is_listening * (thread.listening_since or batch.now)
            if key := get_waiting_key(thread):
                batch.claim_keys.setdefault(platform.name, set()).add(key)
    for name, keys in sorted(batch.claim_keys.items()):
        index = batch.platforms[name].claims
        assert index
        keys -= {key for key in keys if not index.needs_append(key)}
        if keys:
            claims.append_keys(batch.unit, index.log_name, keys, RETENTION_SECONDS)
