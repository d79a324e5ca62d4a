"""Resolves open questions by messages and clicks."""

from collections.abc import Mapping
from typing import Any

import msgspec

from hellig.answers import BadAnswer, find_own_choice, read_answer
from hellig.chat import Click, FieldValue, Form, FormResult, Message
from hellig.engine import limits
from hellig.engine.threads import deadlines, form_steps, form_values, modals, prompts, questions
from hellig.engine.threads.context import ThreadContext, add_to_transcript
from hellig.engine.threads.eligibility import (
    explain_refusal,
    find_original,
    get_candidates,
    get_role,
    is_awaited,
    may_answer,
)
from hellig.engine.threads.privacy import add_private_texts
from hellig.locales import define_message, mark_typed, translate
from hellig.questions import APPROVE, NAMED_PEOPLE, Question
from hellig.state.runs import Run
from hellig.state.threads import FormDraft, FormState, InboxItem, Wait
from hellig.text import MASK, literal, mark_literal, mention

STALE = define_message("That question is no longer open.")
EARLY = define_message("That came before my question. If it is your answer, send it again.")
_ANSWERED = define_message("Answered.")


def parse_answer(wait: Wait, text: str) -> Any:
    if not (wait.choices or wait.type):
        return text
    question = Question("", choices=tuple(wait.choices), type=wait.type)
    question.has_own_choices = wait.has_own_choices
    question.is_multiple = bool(wait.form and wait.form.fields[0].is_list)
    return read_answer(question, text)


def _replace_label(context: ThreadContext, wait: Wait, message: Message) -> Message:
    """A question's buttons may be in another language than its sender's."""
    if wait.has_own_choices and wait.locale != message.locale:
        with context.batch.app.locales.activate(wait.locale):
            if choice := find_own_choice(wait.choices, message.text):
                return msgspec.structs.replace(message, text=choice)
    return message


def _read_message(wait: Wait, message: Message) -> Any:
    if wait.type == "file":
        if len(message.attachments) != 1:
            raise BadAnswer(translate("Please attach one file."))
        if message.attachments[0].size > limits.FILE_BYTES:
            raise BadAnswer(translate("That file is over 20 MB. Please send a smaller one."))
        return msgspec.to_builtins(message.attachments[0])
    if not message.text.strip():
        raise BadAnswer(translate("Please answer in text."))
    if len(message.text) > limits.VALUE_BYTES // 5:
        raise BadAnswer(translate("That answer is too long. Please shorten it."))
    return parse_answer(wait, message.text if wait.choices else mark_typed(message.text))


def fits_question(context: ThreadContext, wait: Wait, message: Message) -> bool:
    # Beside other business, a bare number is not a vote, unless the choices were listed by number.
    if message.text.strip("#). ").isdigit() and wait.page_size and not context.is_blocking(wait):
        return message.text.strip() in wait.choices
    if wait.form:
        return form_steps.fits_message(wait, message)
    try:
        _read_message(wait, _replace_label(context, wait, message))
    except BadAnswer:
        return False
    return True


def apply_message(
    context: ThreadContext, item: InboxItem, message: Message, warned: set[str]
) -> bool:
    """Offer a message to the thread's questions. Return False if it is not meant for any."""
    timely = [
        wait
        for wait in context.thread.waits
        if wait.is_shown
        and not (wait.is_remote or 0 < message.order <= wait.answer_after_order)
        and may_answer(context, wait, message.sender)
    ]
    if context.batch.app.names_flow(message.text):
        return _refuse_start(context, timely, message) or _explain_unused(context, message, warned)
    if not (targets := _select_targets(context, timely, message)):
        return _explain_unused(context, message, warned)
    if len(targets) > 1:
        notice = translate(
            "That fits several open questions. Use a button, or reply to the one you mean."
        )
        context.notify(notice, message)
    else:
        _answer_by_message(context, targets[0], item, message)
    return True


def _select_targets(context: ThreadContext, waits: list[Wait], message: Message) -> list[Wait]:
    """Return those of `waits` that `message` replies to or fits, or else a blocking one."""
    blocking = [] if context.thread.is_listening else [w for w in waits if context.is_blocking(w)]
    if len(waits) == len(blocking) == 1:
        return waits
    return (
        [wait for wait in waits if message.reply_to and wait.post_id == message.reply_to]
        or [wait for wait in waits if fits_question(context, wait, message)]
        or blocking[:1]
    )


def _refuse_start(context: ThreadContext, waits: list[Wait], message: Message) -> bool:
    """Return whether one of `waits` keeps `message` from starting its flow."""
    if not (wait := next(filter(context.is_blocking, waits), None)):
        return False
    run = context.batch.get_open_run(wait.run_key)
    notice = (
        translate("A question is open here. Answer it first, or send `!cancel`.")
        if run and is_own_run(context, run, message)
        else translate("A question is open here. Answer it first.")
    )
    context.notify(notice, message)
    return True


def _explain_unused(context: ThreadContext, message: Message, warned: set[str]) -> bool:
    """Say why `message` answers nothing. Return False if it was not meant as an answer."""
    sender = message.sender
    shown = [wait for wait in context.thread.waits if wait.is_shown and not wait.is_remote]
    allowed = [wait for wait in shown if may_answer(context, wait, sender)]
    if not allowed and any(_is_asked_in_dm(context, w, sender) for w in context.thread.waits):
        notice = translate(
            "I did not use that. If it is private, delete it, and answer my direct message."
        )
        context.notify(notice, message)
    elif context.thread.is_listening:
        return False
    elif any(map(context.is_blocking, allowed)):
        if sender not in warned and (
            message.addressed or _is_participant(context, allowed, sender)
        ):
            warned.add(sender)
            context.notify(translate(EARLY), message)
    elif closed := [wait for wait in shown if context.is_blocking(wait)]:
        # A member whose look-up failed is told so, even without addressing the bot.
        is_concerned = message.addressed or is_awaited(context, closed[0], sender)
        if is_concerned and sender not in closed[0].refused:
            if not (context.lookup and context.lookup.has_failed(context.lookup.results)):
                closed[0].refused = [*closed[0].refused, sender]
            context.notify(explain_refusal(context, closed[0], sender), message)
        return is_concerned
    elif revoked := [
        w for w in shown if w.members is not None and fits_question(context, w, message)
    ]:
        context.notify(explain_refusal(context, revoked[0], sender), message)
    else:
        return False
    return True


def _is_asked_in_dm(context: ThreadContext, wait: Wait, person: str) -> bool:
    """Return whether this person's message may be a private answer in the wrong thread."""
    is_private = wait.form and wait.form.is_private and not context.thread.address.direct
    return bool(is_private) and person in wait.copies.values()


def is_own_run(context: ThreadContext, run: Run, message: Message) -> bool:
    return run.starter == message.sender or (message.address.direct and run.chat == context.chat)


def _is_participant(context: ThreadContext, waits: list[Wait], person: str) -> bool:
    runs = (context.batch.get_open_run(wait.run_key) for wait in waits)
    return any(run and person in (run.starter, *run.requesters) for run in runs)


def _answer_by_message(
    context: ThreadContext, wait: Wait, item: InboxItem, message: Message
) -> None:
    try:
        if not wait.form:
            value = _read_message(wait, _replace_label(context, wait, message))
        elif (value := form_steps.apply_message(context, wait, message)) is None:
            return
    except BadAnswer as error:
        hint = context.post(error.hint)
        hint.anchor, hint.wait_id, hint.asked = message.anchor, "hint", message.sender
        return
    if not get_role(wait):  # What follows a role's answer is for the starter.
        context.thread.anchor = message.anchor
    notice = _accept_answer(context, wait, message.sender, message.sender_name, value, item.at)
    if notice and wait.quorum:
        context.notify(notice, message)


def find_clicked_wait(context: ThreadContext, click: Click) -> Wait | None:
    wait_id = click.token.partition(":")[0]
    return next((wait for wait in context.thread.waits if wait.id == wait_id), None)


def apply_click(
    context: ThreadContext, wait: Wait, click: Click, values: Mapping[str, FieldValue] | None
) -> str | Form | FormResult | None:
    """Apply a click, or with `values` a submission. Return what to show to that person alone."""
    sent_at = min(click.sent_at or context.now, context.now)
    # Without a time of its own, a click from the downtime may have been in time.
    if sent_at >= wait.deadline and (click.sent_at or not deadlines.is_backlog_pending(context)):
        return translate(STALE)
    if not may_answer(context, wait, click.sender):
        return str(explain_refusal(context, wait, click.sender))
    if wait.form or values is not None:
        return _apply_form_click(context, wait, click, values)
    choice = click.token.partition(":")[2]
    number = choice.removeprefix("p")
    if not (number.isascii() and number.isdigit()) or int(number) >= len(wait.choices):
        return translate(STALE)
    if number != choice:
        if buttons := prompts.create_buttons(wait, int(number)):
            context.edit(wait.post_key, wait.text.to_text(), buttons)
        return None
    label = wait.choices[int(number)]
    try:
        value = parse_answer(wait, label) if wait.type else label
    except BadAnswer as error:
        return str(error.hint)
    return _accept_answer(context, wait, click.sender, click.sender_name, value, sent_at)


def _apply_form_click(
    context: ThreadContext, wait: Wait, click: Click, values: Mapping[str, FieldValue] | None
) -> str | Form | FormResult | None:
    result: FormDraft | FormResult | str | None = translate(STALE)
    if (page := modals.find_page(context, wait, click.token)) is not None:
        if values is None:
            return modals.build_page(context, wait, click.sender, page)
        result = modals.apply_submission(context, wait, click.sender, page, values)
    elif wait.form and not wait.form.is_modal and values is None:
        result = form_steps.apply_click(context, wait, click)
    if isinstance(result, FormDraft):
        sent_at = min(click.sent_at or context.now, context.now)
        return _accept_answer(context, wait, click.sender, click.sender_name, result, sent_at)
    return result


def _accept_answer(
    context: ThreadContext, wait: Wait, person: str, name: str, value: Any, sent_at: float
) -> str | None:
    """Count an answer. Return an acknowledgement if the question stays open for others."""
    batch = context.batch
    run, found = batch.get_open_run(wait.run_key), find_original(context, wait)
    if not (run and found and wait.step_id in run.steps):
        questions.close_wait(context, wait, define_message("No longer open."))
        return translate(STALE)
    if form := wait.form:  # `value` is the person's draft.
        texts, shown = _list_draft_texts(form, value), form_values.format_draft(form, value)
        value = form_values.build_answer(form, form.drafts.pop(person))
    else:
        texts = [shown := value["name"] if wait.type == "file" else str(value)]
    context, wait = found
    is_approval = deadlines.is_approval(wait, shown)
    if is_approval and context.now > wait.deadline:
        deadlines.reject_late_approval(context, run, wait, _format_person(person, name), value)
        return None
    if run.steps and not run.checkpoint:  # An asyncio.timeout that passed first must come first.
        batch.fire_timers(run, context.now if is_approval else sent_at)
    if wait.is_private:
        add_private_texts(run, texts)
        if form and form.is_private:
            run.has_private_answers, shown = True, MASK
    elif context.key == run.thread_key:
        add_to_transcript(run, "user", shown)
    blob = batch.app.values.dump(mark_literal(value) if isinstance(value, str) else value, [])
    if wait.each:
        wait.answers[person] = name, blob
        deadlines.complete_if_answered(context, run, wait)
        return translate("Got it: {answer}", answer=prompts.get_label(wait, shown)[:100])
    questions.add_audit(context, run, wait, "answered", person, shown)
    is_new = person != run.starter and person not in run.requesters
    if is_new and not wait.quorum and get_role(wait) in ("", NAMED_PEOPLE):
        run.requesters = [*run.requesters, person]
    people, names = [person], [name]
    if wait.quorum > 1 and value == APPROVE:
        # Since they voted, someone may have left the role, or become a requester.
        counting = {id for ids in get_candidates(batch, run, wait, context.key) for id in ids}
        wait.answers = {who: vote for who, vote in wait.answers.items() if who in counting}
        wait.answers[person] = name, blob
        people, names = list(wait.answers), [voter for voter, _ in wait.answers.values()]
        if len(people) < wait.quorum:
            return translate(
                "Got it: {answer}. That is {count} of {quorum}.",
                answer=translate(APPROVE),
                count=len(people),
                quorum=wait.quorum,
            )
    entry = batch.resolve_step(run, wait.step_id, "completed")
    entry.result, entry.people, entry.names = blob, people, names
    if not wait.choices or (form and form.is_private):
        questions.close_wait(context, wait, _ANSWERED)
    else:
        choice = [*map(_format_person, people, names)], shown[:80]
        questions.close_wait(context, wait, "", choice)
    return None


def _list_draft_texts(form: FormState, draft: FormDraft) -> list[str]:
    entered = [value.text for value in draft.values.values()] if form.is_private else []
    return [*form_values.iterate_texts(form, draft), *entered]


def _format_person(person: str, name: str) -> str:
    return literal(name[:80]) if name else mention(person)
