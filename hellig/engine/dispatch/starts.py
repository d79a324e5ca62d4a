"""Creates runs: from a message, from a queued start, or from a model's plan."""

from collections.abc import Mapping, Sequence
from typing import Any

from hellig.chat import Address, Message
from hellig.engine import limits, subjects
from hellig.engine.app import App
from hellig.engine.batch import Batch
from hellig.engine.dispatch.signals import QueueFullError
from hellig.engine.dispatch.steps import find_thread_key
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads.context import ThreadContext, open_run_thread, open_thread
from hellig.errors import RunError
from hellig.flows import Flow
from hellig.flows.flow import NOBODY
from hellig.flows.python_flow import PythonFlow
from hellig.locales import translate
from hellig.session import HISTORY_ENTRY_CHARACTERS
from hellig.state.records import create_run_id
from hellig.state.runs import Checkpoint, Run
from hellig.state.threads import InboxItem, QueuedStart, get_chat_id
from hellig.store import queries
from hellig.text import literal
from hellig.values import File

_QUOTE_LENGTH = HISTORY_ENTRY_CHARACTERS - 100


def dump_values(
    app: App, flow: Flow, values: Mapping[str, Any], files: list[File]
) -> dict[str, bytes]:
    """Encode a start's values, or raise `RunError`."""
    if isinstance(flow, PythonFlow):
        values = flow.convert_inputs(values)
    else:  # They may come from an alert or a form, so they show as they are.
        values = {name: literal(v) if type(v) is str else v for name, v in values.items()}
    return {name: app.dump_value(v, subjects.VALUE, files, name) for name, v in values.items()}


def _require_allowed(app: App, flow: Flow, person: str, resolved: Sequence[str]) -> None:
    if not app.access.may_start(person, flow, resolved):
        if flow.allow == NOBODY:
            raise RunError(translate("{flow} cannot be started from a chat.", flow=flow.name))
        raise RunError(translate("{flow} is for the role {role}.", flow=flow.name, role=flow.allow))


def queue_start(
    batch: Batch, platform: str, address: Address, start: QueuedStart, files: list[File], key: str
) -> bool:
    """Store a start from outside the chat. Return False if its idempotency `key` has been used."""
    thread_key = find_thread_key(batch, platform, address)
    batch.unit.lock(chat := get_chat_id(thread_key))
    if key and batch.unit.get_key(chat, key):
        return False
    inbox = open_thread(batch, thread_key, address).thread.inbox
    if len(inbox) >= limits.QUEUED_MESSAGES:
        raise QueueFullError(f"Too many runs are queued in {chat}. Try again later.")
    if not start.program:
        start.last_signal_id = queries.read_last_signal_id(batch.unit)
    inbox.append(InboxItem(batch.now, start=start))
    batch.keep_files(chat, files)
    if key:
        batch.unit.put_key(chat, key, limits.START_KEY_SECONDS)
    batch.schedule(thread_key)
    return True


def queue_planned_flow(batch: Batch, run: Run, name: str, values: Mapping[str, Any]) -> None:
    """Start a Python flow for a plan's starter, as soon as the plan's run has ended."""
    flow = batch.app.flows.get(name)
    if not isinstance(flow, PythonFlow):
        raise RunError(translate("There is no flow {flow}.", flow=name))
    _require_allowed(batch.app, flow, run.starter, run.starter_roles)
    start = QueuedStart(f"/{flow.name}", flow.name, values=dump_values(batch.app, flow, values, []))
    start.starter, start.user, start.user_name = run.starter, run.user, run.user_name
    start.last_signal_id = queries.read_last_signal_id(batch.unit)
    open_run_thread(batch, run, run.thread_key).thread.inbox.insert(
        0, InboxItem(batch.now, start=start)
    )


def _create_run(context: ThreadContext, source: str, flow: str, values: Mapping[str, Any]) -> Run:
    batch = context.batch
    run = Run(create_run_id(), context.chat, context.key, context.thread.address, source, batch.now)
    run.flow, context.thread.run_key = flow, run.key
    if private_texts := [
        text for name, value in values.items() if name.startswith("_") and (text := str(value))
    ]:
        run.private_texts, run.has_private_inputs = private_texts, True
    batch.unit.runs.add((run.id,), run)
    batch.schedule(run.key)
    return run


def start_queued(context: ThreadContext, programs: ProgramDriver, start: QueuedStart) -> None:
    load = context.batch.app.values.load
    private = {name: load(blob) for name, blob in start.values.items() if name.startswith("_")}
    run = _create_run(context, start.source, start.flow, private)
    run.starter, run.user, run.user_name = start.starter, start.user, start.user_name
    run.locale = context.batch.find_locale(run.user)
    run.variables, run.last_signal_id = dict(start.values), start.last_signal_id
    if not start.starter:
        context.thread.anchor = ""  # It replies to nothing, least of all in an old thread of a DM.
    if start.program:
        # Unmerged, or the next start that leaves a value out would show this one.
        run.checkpoint = Checkpoint(unmerged=list(start.values), tainted=list(private))
        run.has_hidden_answers = bool(start.values)
        programs.begin(context.batch, run, start.program)


def start_from_message(context: ThreadContext, programs: ProgramDriver, message: Message) -> bool:
    """Start a flow or a plan. Return False if the message asks for neither."""
    batch, app = context.batch, context.batch.app
    resolved = context.get_resolved_roles(message.sender)
    images = tuple([file for file in message.attachments if file.type.startswith("image/")])
    try:
        flow, answers = app.flows.match(message.text) or (None, {})
        if flow:
            _require_allowed(app, flow, message.sender, resolved)
        is_python = isinstance(flow, PythonFlow)
        program = programs.dump_flow(flow, answers) if flow and not is_python else b""
        inputs = dump_values(app, flow, answers, []) if flow and is_python and answers else {}
    except RunError as error:
        context.notify(error.notice, message)
        return True
    if not flow and not (app.compiler and (message.text.strip() or images)):
        return False
    run = _create_run(context, message.text, flow.name if flow else "", answers)
    run.starter, run.user, run.user_name = message.sender, message.sender, message.sender_name
    if app.locales.is_auto:
        run.locale = message.locale
    run.chat_name, run.images, run.variables = message.chat_name, images, inputs
    run.quote, context.thread.anchor = message.quote[:_QUOTE_LENGTH], message.anchor
    if resolved and not flow:
        run.starter_roles = list(resolved)
    if run.has_private_inputs:
        run.source, run.has_hidden_answers = f"/{run.flow}", True
    if is_python:
        run.last_signal_id = queries.read_last_signal_id(batch.unit)
    else:
        run.checkpoint = Checkpoint()
        if program:
            programs.begin(batch, run, program)
    return True
