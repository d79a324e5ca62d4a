"""Finds the thread that a message belongs to."""

import re

from msgspec import Struct

from hellig.answers import BadAnswer
from hellig.chat import Message
from hellig.engine.batch import Batch
from hellig.engine.threads.answers import parse_answer
from hellig.engine.threads.context import ThreadContext, find_thread, get_route_id
from hellig.engine.threads.eligibility import could_answer, is_awaited
from hellig.state.threads import Wait
from hellig.store import queries

_COMMAND = re.compile(r"/\w+(?!\S)")


class Route(Struct):
    key: str
    context: ThreadContext | None = None
    is_duplicate: bool = False
    is_uncertain: bool = False  # A question is being sent, and this may be the answer to it.
    message_id: str = ""  # The message's name in its canonical chat.


def get_thread_key(batch: Batch, chat: str, bare_chat: str, thread_id: str) -> str:
    return f"{chat}|{get_route_id(batch, chat, bare_chat, thread_id) if thread_id else ''}"


def route_message(batch: Batch, chat: str, message: Message, is_command: bool) -> Route:
    address = message.address
    if batch.unit.get_route(chat, id := get_route_id(batch, chat, address.chat, message.id)):
        return Route("", is_duplicate=True)
    if address.direct:
        route = Route(key := f"{chat}|{address.thread}", find_thread(batch, key))
    else:
        route = _route_in_channel(batch, chat, message, is_command)
    route.message_id = id
    return route


def _route_in_channel(batch: Batch, chat: str, message: Message, is_command: bool) -> Route:
    address, unit = message.address, batch.unit
    parent = message.reply_to if message.loose else address.thread
    linked_key = (
        unit.get_route(chat, get_route_id(batch, chat, address.chat, parent)) if parent else ""
    )
    key = linked_key or get_thread_key(batch, chat, address.chat, address.thread or message.id)
    route = Route(key, find_thread(batch, key))
    if message.loose and linked_key and _only_quotes(batch, chat, route, message, is_command):
        return Route(get_thread_key(batch, chat, address.chat, message.id))
    is_new_thread = address.thread in ("", message.id) and not message.loose
    is_busy = route.context and (route.context.thread.run_key or route.context.thread.waits)
    if not (is_busy or is_command or is_new_thread):
        _find_loose_question(batch, chat, message, route, is_linked=bool(linked_key))
    return route


def _only_quotes(batch: Batch, chat: str, route: Route, message: Message, is_command: bool) -> bool:
    """Return whether a reply in the open chat stays out of the thread of the message it quotes."""
    if (context := route.context) is None:
        return route.key == get_thread_key(batch, chat, message.address.chat, message.reply_to)
    thread = context.thread
    run = batch.get_open_run(thread.run_key)
    if (
        thread.loose
        or thread.is_listening
        or (run and (is_command or message.sender == run.starter))
    ):
        return False
    return not any(is_awaited(context, wait, message.sender) for wait in thread.waits)


def _find_loose_question(
    batch: Batch, chat: str, message: Message, route: Route, is_linked: bool
) -> None:
    """Route to the sender's one open question in the open chat, if they have just one."""
    candidates: dict[str, tuple[ThreadContext, Wait]] = {}
    for key in queries.find_thread_keys(batch.unit, chat, asked=message.sender):
        context = find_thread(batch, key)
        if not context or context.thread.address.topic != message.address.topic:
            continue
        for wait in context.thread.waits:
            # Only a choice shows that a newcomer to a dynamic role means this question.
            is_eligible = could_answer if _is_choice(wait, message.text) else is_awaited
            if not is_eligible(context, wait, message.sender):
                continue
            is_in_flight = not wait.is_shown and any(
                post.tried_at for post in context.thread.outbox
            )
            route.is_uncertain |= is_in_flight and not is_linked
            is_visible = wait.is_shown or (is_in_flight and message.reply_to)
            if is_visible and message.order > wait.answer_after_order:
                candidates.setdefault(key, (context, wait))
    if len(candidates) == 1 and message.loose and not is_linked:
        ((context, wait),) = candidates.values()
        if _may_be_loose_answer(context, wait, message):
            route.key, route.context = context.key, context


def _may_be_loose_answer(context: ThreadContext, wait: Wait, message: Message) -> bool:
    assert context.platform
    if not message.addressed and (context.platform.limits.loose_needs_address or message.reply_to):
        return False
    if not message.reply_to and _COMMAND.match(message.text):  # It may be for another bot.
        return False
    if wait.sole_answerer:
        return True
    # Those asked by role did not begin this conversation, and go on with their own business.
    if not wait.choices:
        return message.addressed and not context.batch.app.starts_flow(message.text)
    return message.addressed and _is_choice(wait, message.text)


def _is_choice(wait: Wait, text: str) -> bool:
    try:
        return bool(wait.choices) and parse_answer(wait, text) is not None
    except BadAnswer:
        return False
