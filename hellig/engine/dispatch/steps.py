"""Opens and cancels a run's steps, and posts for it."""

from msgspec import Struct

from hellig.actions import Action, Cancel, Request, Say
from hellig.chat import Address
from hellig.engine.batch import Batch
from hellig.engine.runs.scope import RunScope
from hellig.engine.threads import questions
from hellig.engine.threads.context import (
    ThreadContext,
    find_thread,
    get_route_id,
    is_dm_key,
    open_run_thread,
)
from hellig.engine.threads.privacy import mask_arguments, mask_post, mask_private
from hellig.engine.threads.routing import get_thread_key
from hellig.errors import RunError, UnreachableError
from hellig.frame import Effect
from hellig.locales import define_message, translate
from hellig.state.records import StoredText, clean_text, create_id
from hellig.state.runs import Run, Step
from hellig.store import tables
from hellig.text import Text, join, literal

_LABEL_LENGTH = 500


class Call(Struct):
    """A tool, an agent or a look-up, to start once its step is on disk."""

    run: Run
    step_id: str
    effect: Effect
    scope: RunScope
    streams: bool
    job_id: int
    address: Address  # Where its run's thread is.
    approver: str
    variable: str | None = ""  # The name that its result is bound to; None if nothing reads it.


class CallCancellation(Struct):
    run_id: str
    step_id: str


def find_thread_key(batch: Batch, platform: str, address: Address) -> str:
    """Return the key of a located chat's thread; in a channel, that of a new one."""
    chat = f"{platform}:{address.chat}"
    if address.direct:
        return f"{chat}|{address.thread}"
    batch.unit.lock(chat := batch.unit.get_alias(chat)[0])
    if not address.thread:
        return f"{chat}|{create_id()}"
    # A thread that began on our own post goes by its first run's key.
    linked = batch.unit.get_route(chat, get_route_id(batch, chat, address.chat, address.thread))
    return linked or get_thread_key(batch, chat, address.chat, address.thread)


def find_unlocated_chats(batch: Batch, run: Run, actions: list[Action]) -> list[str]:
    """Return the chats and people that `actions` need, and that the run has not opened yet."""
    needed = []
    for action in actions:
        if type(action) is Request:
            if chat := action.chat:
                needed.append(chat)
            if action.question and (key := run.threads.get(chat) if chat else run.thread_key):
                needed += questions.get_dm_recipients(batch, run, action.question, key)
        elif type(action) is Say:
            chat = action.chat
            if action.only_to and not _is_ephemeral(batch, run, action):
                chat = "" if _is_own_dm(run, action.only_to) else action.only_to
            if chat:
                needed.append(chat)
    return needed and [chat for chat in dict.fromkeys(needed) if chat not in run.threads]


def add_located_chat(batch: Batch, run: Run, chat: str, address: Address | None) -> None:
    """Note where `chat` is. Without an address, it counts as unreachable for this advance."""
    key = run.threads[chat] = (
        find_thread_key(batch, chat.partition(":")[0], address) if address else ""
    )
    if not address or key == run.thread_key:
        return
    if address != Address(address.chat, direct=True):
        run.addresses[key] = address
    context = open_run_thread(batch, run, key)
    if not address.direct:
        context.thread.run_key = context.thread.run_key or run.key
    batch.unit.get_rows(tables.RUN_CHATS).put((context.chat, run.id), (run.chat,))


def _open_conversation(batch: Batch, run: Run, chat: str) -> ThreadContext:
    if key := run.threads[chat] if chat else run.thread_key:
        return open_run_thread(batch, run, key)
    raise UnreachableError(
        translate(
            "I cannot reach {chat}. Check the id, that its platform has a token, and that I "
            "am allowed to write there.",
            chat=chat.partition("|")[0],
        )
    )


def _is_own_dm(run: Run, person: str) -> bool:
    return run.address.direct and person == run.user


def _is_ephemeral(batch: Batch, run: Run, say: Say) -> bool:
    """Return whether a post for one person can show in the run's own thread."""
    platform, has_files = (
        batch.platforms.find(run.chat),
        isinstance(say.text, Text) and say.text.files,
    )
    is_in_channel = not (say.chat or run.address.direct or has_files)
    return bool(platform and platform.ephemeral and is_in_channel) and (
        platform is batch.platforms.find(say.only_to)
    )


def _open_dm(batch: Batch, run: Run, person: str) -> ThreadContext:
    if not _is_own_dm(run, person) and not is_dm_key(run, run.threads[person]):
        notice = translate(
            "I cannot send {person} a direct message. They may have to write to me first.",
            person=person,
        )
        raise UnreachableError(notice)
    return _open_conversation(batch, run, "" if _is_own_dm(run, person) else person)


def post_text(batch: Batch, run: Run, say: Say) -> None:
    if say.only_to and _is_ephemeral(batch, run, say):  # It cannot be edited, so an edit is new.
        if say.text.strip():
            context = open_run_thread(batch, run, run.thread_key)
            item = context.post(mask_post(run, say.text))
            item.only_to, item.run_key, item.aside = say.only_to, run.key, not run.post_count
        return
    try:
        open_target = _open_dm if say.only_to else _open_conversation
        context = open_target(batch, run, say.only_to or say.chat)
    except UnreachableError as error:
        suffix = f" (flow {run.flow}, {say.location})" if say.location else ""
        open_run_thread(batch, run, run.thread_key).post(join([error.notice, literal(suffix)]))
        return
    if say.is_edit:
        _edit_post(context, run, say)
    elif (post := context.say(run, say.text)) and say.key and not post.file:
        post.is_editable, post.location = True, say.location
        post.key, post.edits = (post.key, say.key) if post.draft else (say.key, "")


def _edit_post(context: ThreadContext, run: Run, say: Say) -> None:
    text = mask_post(run, say.text)
    posts = (p for p in reversed(context.thread.outbox) if (p.edits or p.key) == say.key)
    latest = next(posts, None) if context.thread.overflow == (0, 0) else None
    if latest and not (latest.tried_at or latest.part):
        latest.text = StoredText.from_text(text)
    else:
        context.edit(say.key, text, [], run)


def open_step(batch: Batch, run: Run, request: Request) -> Step | None:
    """Open a step, and return it if it is a call that can start. A refusal becomes its outcome."""
    effect, step_id = request.effect, request.step_id
    if (step := run.steps.get(step_id)) is None:
        has_arguments = not request.question or request.question.approves
        label = (mask_arguments if has_arguments else mask_private)(run, request.label)
        label = clean_text(label[:_LABEL_LENGTH])
        step = run.steps[step_id] = Step(
            request.kind, batch.now, request.name, request.digest, label, run.journal_length
        )
        if request.deadline is not None or request.location:
            step.deadline, step.location = request.deadline, request.location
        try:
            if request.kind in ("ask", "message"):
                _attach_step(batch, run, step, request)
        except RunError as error:
            event = "unreachable" if isinstance(error, UnreachableError) else "rejected"
            batch.resolve_step(run, step_id, event, f"{error.notice}\n{error.detail}")  # type: ignore[arg-type]
    if effect is None or step.job_id or step.deadline:
        return None
    step.is_call, step.retry_safe, step.retries = True, effect.retry_safe, effect.retries
    return step


def _attach_step(batch: Batch, run: Run, step: Step, request: Request) -> None:
    context = _open_conversation(batch, run, request.chat)
    step.thread_key, thread = context.key, context.thread
    if request.question:
        return questions.open_wait(context, run, request)
    if thread.run_key not in ("", run.key) and (thread.is_listening or not thread.address.direct):
        raise RunError(
            translate("Another run is already using that thread, so I cannot listen there.")
        )
    thread.run_key, thread.keeps_unread, thread.is_listening = run.key, True, True
    if context.key != run.thread_key:
        run.addresses[context.key] = thread.address  # So that the run's end releases it.
    batch.schedule(context.key)


def apply_cancel(batch: Batch, run: Run, cancel: Cancel) -> None:
    """Close the step that a flow cancelled. A running sync tool stays open until its outcome."""
    if (step := run.steps.get(cancel.step_id)) is None:
        return
    if step.job_id and (cancel.is_sync_tool or step.is_cancelled):
        step.is_cancelled, step.retry_safe, step.retries = True, False, 0
    else:
        cancel_step(batch, run, cancel.step_id, define_message("No longer open."))


def cancel_step(batch: Batch, run: Run, step_id: str, outcome: str, person: str = "") -> None:
    """Close a step whose result nobody waits for any more. Its question shows `outcome`."""
    step = run.steps[step_id]
    if step.kind == "ask" and (context := find_thread(batch, step.thread_key)):
        for wait in [
            w for w in context.thread.waits if (w.run_key, w.step_id) == (run.key, step_id)
        ]:
            questions.add_audit(context, run, wait, "cancelled", person)
            questions.close_wait(context, wait, outcome)
    elif step.kind == "signal":
        batch.unit.get_rows(tables.SIGNAL_WAITS).put((step.name, run.key), None)
    elif step.job_id:
        batch.work.append(CallCancellation(run.id, step_id))
        if step.kind == "tool":
            event = "tool unknown", person, step.name, "cancelled while running"
            batch.unit.add_audit(run.chat, run.id, *event)
    batch.unit.append_entries(run, [run.close_step(step_id, "cancelled", batch.now)])
