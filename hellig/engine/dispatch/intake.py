"""Takes in what adapters hear: deduplicates it, checks access, and queues it in its thread."""

import bisect
from collections.abc import Mapping

import msgspec

from hellig.chat import Click, FieldValue, FormResult, Message
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.dispatch import claims, commands, role_checks
from hellig.engine.observer import log
from hellig.engine.platform import Platform
from hellig.engine.roles import RoleLookup
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads import answers, backfill, membership
from hellig.engine.threads.context import ThreadContext, find_thread, open_thread
from hellig.engine.threads.eligibility import could_answer, is_asked_by_name
from hellig.engine.threads.routing import Route, route_message
from hellig.locales import define_message, translate
from hellig.state.threads import InboxItem
from hellig.text import join, literal, mention

RECHECK = sentinel("RECHECK")
"""The event may depend on one that is still being stored, so submit it again shortly."""

_ROLE_CHECK_PENDING = define_message("I could not check your role in time. Please try again.")
_QUEUE_FULL = define_message(
    "Too many messages are queued here. Send that again when I have caught up."
)


class Intake:
    def __init__(self, programs: ProgramDriver) -> None:
        self._programs = programs

    def accept_message(
        self,
        batch: Batch,
        platform: Platform,
        message: Message,
        backfill_key: str,
        may_recheck: bool,
    ) -> object:
        """With `backfill_key`, the message is from that thread's or that channel's history."""
        app, address, chat = batch.app, message.address, f"{platform.name}:{message.address.chat}"
        command, is_command = "", False
        if "/" in message.text or "!" in message.text:
            command = commands.find_command(message.text, app)
            is_command = bool(command) or app.names_flow(message.text)
        if not message.addressed and (address.direct or is_command):
            message = msgspec.structs.replace(message, addressed=True)
        if not address.direct:
            batch.unit.lock(chat := batch.unit.get_alias(chat)[0])
        route = route_message(batch, chat, message, is_command)
        if route.is_uncertain and may_recheck:
            return RECHECK
        # What history holds for another thread may have been handled long ago.
        if route.is_duplicate or (backfill_key and backfill_key not in (route.key, f"{chat}|")):
            return None
        if platform.claims and not claims.claim_message(
            batch, platform, chat, route, message, is_live=not backfill_key
        ):
            return claims.DECLINED
        is_wanted = message.addressed or _is_expected(route.context, message.sender)
        if is_wanted or (route.context and route.context.thread.run_key):
            # Even chatter's id is kept, or history would bring it back once its author has a role.
            batch.unit.put_route(chat, route.message_id, route.key, limits.ROUTE_SECONDS)
        if is_wanted:
            if app.locales.is_auto:
                message = _apply_locale(batch, message)
            self._deliver(batch, platform, chat, route, message, command, is_live=not backfill_key)
        return None

    def _deliver(
        self,
        batch: Batch,
        platform: Platform,
        chat: str,
        route: Route,
        message: Message,
        command: str,
        is_live: bool,
    ) -> None:
        address, sender, context = message.address, message.sender, route.context
        is_admitted = batch.app.access.admits(message, f"{platform.name}:{address.chat}", chat)
        has_dynamic_roles = bool(batch.app.access.dynamic_roles)
        if not (is_admitted or has_dynamic_roles or (context and _is_asked(context, sender))):
            if message.addressed:
                turn_away(batch, route, message)
            return
        batch.observer.message(platform.name)
        if platform.mentions and message.addressed and not address.direct and message.order:
            backfill.note_mention(batch, chat, message)
        context = context or open_routed_thread(batch, route, message)
        context.note_message(message)
        thread = context.thread
        if batch.app.locales.is_auto:
            thread.locale = message.locale
        sent_at = message.sent_at or (batch.now if is_live else platform.connected_at)
        if sent_at > batch.now:
            sent_at = batch.now
        item = InboxItem(sent_at, message, is_answer_only=not is_admitted)
        if has_dynamic_roles:
            role_checks.mark_arrival(context, item, message, command)
        excess = batch.app.access.count_message(sender, sent_at) if platform.is_paced else 0
        if (
            excess
            and command != "cancel"
            and not _defer_message(context, item, excess, bool(command))
        ):
            return
        if message.notice and not item.is_held:
            if message.addressed or thread.waits or thread.is_listening:
                context.notify(translate(message.notice), message)
        elif command and is_admitted and not item.is_held:
            commands.run_command(context, self._programs, command, message)
        elif len(thread.inbox) >= limits.QUEUED_MESSAGES:
            if not any(post.text.text == translate(_QUEUE_FULL) for post in thread.outbox):
                context.notify(translate(_QUEUE_FULL), message)
        elif is_live or message.order >= thread.cancelled_before_order.get(sender, 0):
            _insert_in_order(thread.inbox, item, message.order)
            batch.schedule(context.key)

    def record_lookup(self, batch: Batch, lookup: RoleLookup) -> None:
        """Release the events that `lookup` was made for."""
        batch.app.access.resolving_threads.discard(lookup.key)
        if not (context := find_thread(batch, lookup.key)):
            return
        membership.apply_lookup(context, lookup)
        inbox = context.thread.inbox
        for item in [item for item in inbox if item.is_held and item.event_id in lookup.event_ids]:
            is_queued = any(other is item for other in inbox)  # A command may have dropped it.
            if is_queued and self._release_item(context, lookup, item):
                inbox[:] = [other for other in inbox if other is not item]
        batch.schedule(context.key)
        for wait in context.thread.waits:  # Their deadlines and timers may have been waiting.
            batch.schedule(wait.original_key or wait.run_key)

    def _release_item(self, context: ThreadContext, lookup: RoleLookup, item: InboxItem) -> bool:
        """Finish the intake of a held event. Return True if nothing is left to consume."""
        message, event = item.message, item.message or item.click
        assert event
        context.batch.app.locales.activate(event.locale)
        is_admitted = not item.awaits_admission or bool(lookup.get_roles(event.sender))
        item.awaited_roles, item.awaits_admission, item.is_answer_only = [], False, not is_admitted
        if not (is_admitted or _is_asked(context, event.sender)):
            if item.click:
                notify_clicker(context, item.click, _explain_exclusion(context, event.sender))
            elif message and message.addressed and lookup.has_failed(lookup.results):
                context.notify(_explain_exclusion(context, event.sender), message)
            elif message and message.addressed:
                turn_away(context.batch, Route(context.key, context), message)
        elif message and message.notice:
            context.notify(translate(message.notice), message)
        elif message and item.command and is_admitted:
            commands.run_command(context, self._programs, item.command, message)
        else:
            return False
        return True

    def accept_click(
        self,
        batch: Batch,
        platform: Platform,
        click: Click,
        values: Mapping[str, FieldValue] | None,
        may_recheck: bool,
        lookup: RoleLookup | None,
    ) -> object:
        """Apply a click, or a modal's `values`. Return what to show to that person, if anything."""
        current_chat, unit = f"{platform.name}:{click.chat}", batch.unit
        unit.lock(chat := unit.get_alias(current_chat)[0])
        if batch.app.locales.is_auto:
            click = _apply_locale(batch, click)
        is_valid = len(click.token) <= 32 and click.token.isascii() and click.token.isprintable()
        key = unit.get_route(chat, f"question:{click.token.partition(':')[0]}") if is_valid else ""
        context = find_thread(batch, key) if key else None
        wait = answers.find_clicked_wait(context, click) if context else None
        is_admitted = batch.app.access.admits(click, current_chat, chat)
        if batch.app.access.dynamic_roles:
            if not (context and wait):
                return translate(answers.STALE)
            needed = role_checks.create_click_lookup(context, wait, click, is_admitted)
            if needed and not lookup:
                return needed
            if needed and lookup:
                if not role_checks.may_apply_click(context, lookup, needed):
                    if wait.form and wait.form.is_modal:  # A modal cannot wait in the queue.
                        notice = translate(_ROLE_CHECK_PENDING)
                        errors = dict.fromkeys(list(values or ())[:1], notice)
                        return FormResult(notice=notice, errors=errors)
                    return role_checks.queue_click(context, wait, click, needed)
                membership.apply_lookup(context, lookup)
                is_admitted = is_admitted or bool(lookup.get_roles(click.sender))
        if not (
            is_admitted or (context and wait and is_asked_by_name(context, wait, click.sender))
        ):
            if context and context.lookup:
                return str(_explain_exclusion(context, click.sender))
            return str(_format_not_admitted(click.sender))
        is_modal = wait and wait.form and wait.form.is_modal  # No typed answer can precede it.
        if context and wait and context.needs_backfill and may_recheck and not is_modal:
            batch.schedule(key)  # An answer that was typed during downtime came first.
            return RECHECK
        batch.observer.message(platform.name)
        if not (context and wait):
            return translate(answers.STALE)
        context.thread.active_at = batch.minute
        return answers.apply_click(context, wait, click, values)


def _apply_locale[E: (Message, Click)](batch: Batch, event: E) -> E:
    """Activate the sender's locale, and return `event` with it."""
    batch.app.locales.activate(locale := batch.find_locale(event.sender, event.locale[:35]))
    return msgspec.structs.replace(event, locale=locale)


def _is_asked(context: ThreadContext, person: str) -> bool:
    return any(is_asked_by_name(context, wait, person) for wait in context.thread.waits)


def _explain_exclusion(context: ThreadContext, person: str) -> str:
    has_failed = context.lookup and context.lookup.has_failed(context.lookup.results)
    return translate(membership.LOOKUP_FAILED) if has_failed else _format_not_admitted(person)


def notify_clicker(context: ThreadContext, click: Click, notice: str) -> None:
    context.notify(join([mention(click.sender, click.sender_name), literal(notice)], " "))


def _is_expected(context: ThreadContext | None, sender: str) -> bool:
    """Return whether a message that does not address the bot may be meant for it."""
    if context is None:
        return False
    thread = context.thread
    if thread.keeps_unread or any(could_answer(context, wait, sender) for wait in thread.waits):
        return True
    if run := context.batch.get_open_run(thread.run_key):
        return not thread.waits and sender in (run.starter, *run.requesters)
    return any(item.message and item.message.sender == sender for item in thread.inbox)


def _defer_message(context: ThreadContext, item: InboxItem, excess: int, is_command: bool) -> bool:
    """Defer a message that is over its sender's rate. Return False to drop it."""
    assert item.message
    minute_count = -(-excess // limits.MESSAGES_PER_MINUTE)
    item.not_before = (item.at // limits.MINUTE + minute_count) * limits.MINUTE
    is_dropped = excess > limits.QUEUED_MESSAGES or (is_command and item.not_before > context.now)
    unit, sender = context.batch.unit, item.message.sender
    notice_key = f"rate {'dropped' if is_dropped else 'deferred'} {sender}"
    if (is_dropped or item.not_before > context.now) and not unit.get_key(context.chat, notice_key):
        unit.put_key(context.chat, notice_key, limits.MINUTE)
        log.warning("%s is over the limit of messages per minute.", sender)
        notice = (
            translate("That is too many messages. Send it again in a minute.")
            if is_dropped
            else translate("That is too many messages. I will get to the rest shortly.")
        )
        context.notify(notice, item.message)
    return not is_dropped


def turn_away(batch: Batch, route: Route, message: Message) -> None:
    sender = message.sender
    if batch.unit.get_key(sender, "stranger"):  # Under the person's id, it holds in every chat.
        return
    batch.unit.put_key(sender, "stranger", limits.HOUR)
    allowed = ",".join([*sorted(batch.app.access.allowed), sender])
    log.warning("Turned away %s. To let them in, set HELLIG_ALLOW=%s", sender, allowed)
    context = route.context or open_routed_thread(batch, route, message)
    context.notify(translate(message.notice) or _format_not_admitted(sender), message)


def _format_not_admitted(person: str) -> str:
    return translate(
        "You are not allowed to use this bot yet. Give its owner your id: {id}", id=person
    )


def open_routed_thread(batch: Batch, route: Route, message: Message) -> ThreadContext:
    context = open_thread(batch, route.key, message.address)
    context.thread.loose |= message.loose
    return context


def _insert_in_order(inbox: list[InboxItem], item: InboxItem, order: int) -> None:
    """Queue a message in the order of the platform's ids."""
    if not inbox:
        return inbox.append(item)
    orders = [queued.message.order if queued.message else 0 for queued in inbox]
    inbox.insert(bisect.bisect(orders, order) if order and all(orders) else len(inbox), item)
