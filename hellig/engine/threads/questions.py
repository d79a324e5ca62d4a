"""Puts a question to a thread and to the DMs of those who cannot see it, and takes it down."""

import copy

import msgspec

from hellig.actions import Request
from hellig.arguments import format_approval
from hellig.engine import limits, subjects
from hellig.engine.batch import Batch
from hellig.engine.roles import create_listing_error
from hellig.engine.threads.context import (
    ThreadContext,
    find_thread,
    is_dm_key,
    open_run_thread,
)
from hellig.engine.threads.eligibility import get_awaited, get_candidates, get_role
from hellig.engine.threads.form_values import create_form_state
from hellig.engine.threads.privacy import mask_arguments, mask_post, mask_private
from hellig.engine.threads.prompts import get_label, post_question
from hellig.engine.threads.shortage import create_shortage_error, report_unreachable
from hellig.errors import RunError
from hellig.form_results import format_retry_prompt
from hellig.locales import current_locale, translate, translate_plural
from hellig.questions import (
    ANYONE,
    APPROVE,
    DENY,
    STARTER,
    Question,
)
from hellig.state.records import StoredText, create_id
from hellig.state.runs import Run
from hellig.state.threads import RoleMembers, Wait
from hellig.text import Text, join
from hellig.values import File

type Choice = tuple[list[str], str]
"""Who chose, and what."""


def get_dm_recipients(batch: Batch, run: Run, question: Question, key: str) -> list[str]:
    """Return the id of each person who may answer, but cannot see the thread `key`."""
    if not question.is_private and (question.each or not get_role(question)):
        return []
    context, prefix = open_run_thread(batch, run, key), key[: key.index(":") + 1]
    needs_dm, is_direct = _needs_dm(context, question), context.thread.address.direct
    if not get_role(question):
        return [who] if needs_dm and (who := _get_sole_answerer(run, question, key)) else []
    if question.each and not needs_dm:
        return []
    ids = [batch.platforms.choose_id(ids, key) for ids in get_candidates(batch, run, question, key)]
    return [id for id in ids if is_direct or needs_dm or not id.startswith(prefix)]


def _needs_dm(context: ThreadContext, question: Question) -> bool:
    """Return whether a private answer could only be typed where others read it."""
    has_modals = context.platform and context.platform.forms
    return question.is_private and not (has_modals or context.thread.address.direct)


def _get_sole_answerer(run: Run, question: Question, key: str) -> str:
    if question.by == STARTER:
        return run.starter or run.user
    return run.starter if not (question.by or question.each) and key == run.thread_key else ""


def _format_prompt(run: Run, question: Question) -> str:
    """`question.prompt` has no translated text, since replay matches a step by it."""
    prompt = question.prompt
    if question.approves and current_locale.get().messages:
        prompt = format_approval(*question.approves)
    elif question.rejected:
        prompt = format_retry_prompt(question, prompt)
    return mask_post(run, prompt) if prompt.strip() else "?"


def _find_locale(context: ThreadContext, run: Run) -> str:
    """Return the locale of the person whose DM this is, if it is known, or else the run's."""
    people = (who for who, key in run.threads.items() if key == context.key)
    return next(filter(None, map(context.batch.find_locale, people)), run.locale)


def open_wait(context: ThreadContext, run: Run, request: Request) -> None:
    """Open a question, or raise `RunError` if too few people could answer it."""
    batch, question = context.batch, request.question
    assert question
    text = _format_prompt(run, question)
    wait = Wait(
        create_id(),
        run.key,
        request.step_id,
        StoredText.from_text(text),
        context.now + (question.timeout or limits.QUESTION_SECONDS),
        question.choices and [StoredText.from_text(label).text for label in question.choices],
        str(question.type),
        str(question.by),
        str(question.each),
        question.people,
    )
    if question.quorum or question.has_own_choices:
        wait.quorum, wait.has_own_choices = question.quorum, question.has_own_choices
    if question.is_private or question.var.startswith("_"):
        wait.is_private = True
    if question.remind:
        wait.remind, wait.remind_at = question.remind, context.now + question.remind
    if question.approves:
        wait.approves = question.approves[0], StoredText.from_text(request.label).text
    if form := create_form_state(question, wait.text.text):
        wait.form, form.prompt, form.is_private = form, wait.text.text, question.is_private
        if question.form:
            batch.app.form_schemas[wait.id] = question.form
    if question.default is not None:
        files: list[File] = []
        wait.default = batch.app.dump_value(question.default, subjects.DEFAULT, files)
        batch.keep_files(run.chat, files)
    if wait.by == STARTER and not run.user:
        raise RunError(translate("This needs its starter's answer, but no person started it."))
    wait.sole_answerer = _get_sole_answerer(run, question, context.key)
    needs_dm = _needs_dm(context, question)
    if needs_dm and not (wait.sole_answerer or get_role(wait)):
        raise RunError(
            translate(
                "This needs a private answer, but I do not know whom to ask in a direct message."
            ),
            "With private=True, pass a role or a person as by=.",
        )
    if needs_dm or get_role(wait):
        _assign_recipients(context, run, wait, get_dm_recipients(batch, run, question, context.key))
    for file in text.files if isinstance(text, Text) else ():  # A file's post takes no buttons.
        context.upload(run, file)
    for key in wait.copies:
        _open_copy(open_run_thread(batch, run, key), run, question, wait, context.key)
    _add_wait(context, run, wait)
    add_audit(context, run, wait, "asked", run.starter)


def _assign_recipients(context: ThreadContext, run: Run, wait: Wait, recipients: list[str]) -> None:
    role, is_direct = get_role(wait), context.thread.address.direct
    if members := run.role_members.get(role):
        wait.members = members.identities
        _require_list(context, wait, members)
    keys = {person: run.threads.get(person, "") for person in recipients}
    if wait.form and wait.form.is_private:
        keys = {who: key if is_dm_key(run, key) else "" for who, key in keys.items()}
    wait.unreachable = [person for person, key in keys.items() if not key]
    wait.copies = {key: person for person, key in keys.items() if key}
    wait.copies.pop(context.key, None)
    awaited = get_awaited(context, wait)
    is_partial = bool(members and members.unlisted_groups)  # Its members show by answering here.
    wait.is_remote = len(wait.copies) >= len(awaited) and not is_partial
    if wait.each and is_direct and awaited != [(run.starter,)]:
        raise RunError(
            translate(
                "This needs an answer from the role {role}, but nobody else is in a DM. Start it "
                "in a channel.",
                role=role,
            )
        )
    if len(awaited) < (wait.quorum or 1) and not is_partial:
        if members and members.error:
            raise create_listing_error(role, members)
        raise create_shortage_error(context, run, wait, len(awaited))
    if wait.unreachable:
        report_unreachable(context.batch, run, wait.unreachable)


def _require_list(context: ThreadContext, wait: Wait, members: RoleMembers) -> None:
    """Raise `RunError` if `each`, or asking in DMs, needs members that could not be listed."""
    prefix = context.key[: context.key.index(":") + 1]
    local = [group for group in members.unlisted_groups if group.startswith(prefix)]
    if wait.each:
        is_missing = members.error or bool(local)
    else:
        is_private = context.thread.address.direct or (
            wait.form and wait.form.is_private and not (context.platform and context.platform.forms)
        )
        is_missing = len(members.unlisted_groups) > (0 if is_private else len(local))
    if is_missing:
        raise create_listing_error(get_role(wait), members)


def _open_copy(
    context: ThreadContext, run: Run, question: Question, wait: Wait, original_key: str
) -> None:
    with context.batch.app.locales.activate(_find_locale(context, run)):
        origin = (
            translate("Asked for by {name}, run {id}.", name=run.user_name or run.user, id=run.id)
            if run.user
            else translate("Asked for by run {id}.", id=run.id)
        )
        text = StoredText.from_text(join([_format_prompt(run, question), origin], "\n\n"))
    own = msgspec.structs.replace(wait, text=text, original_key=original_key, is_remote=False)
    own.copies, own.answers, own.refused, own.unreachable = {}, {}, (), ()
    own.remind_at, own.members, own.form = None, wait.members and [], copy.deepcopy(wait.form)
    if own.form:  # A draft is for its author's eyes only.
        person = wait.copies[context.key]
        own.form.drafts = {who: draft for who, draft in own.form.drafts.items() if who == person}
    _add_wait(context, run, own)


def _add_wait(context: ThreadContext, run: Run, wait: Wait) -> None:
    context.thread.waits.append(wait)
    if context.batch.app.locales.is_auto:
        wait.locale = _find_locale(context, run)
    if form := wait.form:
        has_modals = bool(context.platform and context.platform.forms)
        form.is_modal = has_modals and bool(form.class_path or form.is_private)
    waits = context.thread.waits
    if len(waits) == 1 or not (_takes_text(wait) and any(map(_is_open_text_question, waits))):
        post_question(context, run, wait)


def _takes_text(wait: Wait) -> bool:
    return not (wait.choices or wait.is_remote or (wait.form and wait.form.is_modal))


def _is_open_text_question(wait: Wait) -> bool:
    return bool(wait.post_key) and _takes_text(wait)


def _format_outcome(context: ThreadContext, wait: Wait, outcome: str, choice: Choice | None) -> str:
    with context.batch.app.locales.activate(wait.locale):
        if not choice:
            return translate(outcome)
        people, label = join(choice[0], ", "), get_label(wait, choice[1])
        return translate_plural(
            "{people} chose {choice}.",
            "{people} chose {choice}.",
            len(choice[0]),
            people=people,
            choice=label,
        )


def close_wait(
    context: ThreadContext, wait: Wait, outcome: str, choice: Choice | None = None
) -> None:
    """Take a question and its copies down: each post loses its buttons and shows how it ended.

    That is `choice` or else the message `outcome`, which each post translates for its reader.
    """
    batch, thread = context.batch, context.thread
    thread.waits[:] = [other for other in thread.waits if other is not wait]
    batch.schedule(context.key)
    # A question that was never tried would be posted only to be taken back.
    unsent = [post for post in thread.outbox if post.wait_id == wait.id]
    if unsent and not (unsent[0].tried_at or unsent[0].part or unsent[0].draft):
        thread.outbox[:] = [post for post in thread.outbox if post is not unsent[0]]
    elif wait.post_key and (
        wait.is_remote or (wait.form.has_buttons if wait.form else wait.page_size)
    ):
        ending = _format_outcome(context, wait, outcome, choice)
        context.edit(wait.post_key, join([wait.text.to_text(), ending], "\n\n"), [])
    for key in wait.copies:
        if other := find_thread(batch, key):
            for own in [own for own in other.thread.waits if own.id == wait.id]:
                close_wait(other, own, outcome, choice)


def post_queued_question(context: ThreadContext) -> None:
    """Questions that take text are shown one at a time, oldest first."""
    waits = context.thread.waits
    queued = [wait for wait in waits if not wait.post_key]
    if not queued or any(map(_is_open_text_question, waits)):
        return
    if run := context.batch.get_open_run(queued[0].run_key):
        post_question(context, run, queued[0])


def add_audit(
    context: ThreadContext, run: Run, wait: Wait, event: str, person: str, answer: str = ""
) -> None:
    """Record what became of an approval, or of a question to a role."""
    if not (wait.quorum or wait.by):
        return
    unit = context.batch.unit
    if wait.quorum:
        event = {APPROVE: "approved", DENY: "denied"}.get(answer, f"approval {event}")
        name, detail = wait.approves or (wait.by, wait.text.text)
        detail = (mask_arguments if wait.approves else mask_private)(run, detail)
        unit.add_audit(run.chat, run.id, event, person, name, detail)
    elif wait.by not in ("", ANYONE, STARTER):
        prompt = wait.form.prompt if wait.form else wait.text.text
        detail = mask_private(run, f"{prompt} {answer}".strip())
        unit.add_audit(run.chat, run.id, f"question {event}", person, wait.by, detail)
