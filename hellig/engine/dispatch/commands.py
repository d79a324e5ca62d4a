"""The built-in commands. They act as they arrive, ahead of anything queued."""

import re

from hellig.chat import Command, Message
from hellig.engine.access import ADMIN
from hellig.engine.app import App
from hellig.engine.dispatch.completion import CANCELLED, cancel_run
from hellig.engine.dispatch.status import describe_run
from hellig.engine.platform import crosses_installations
from hellig.engine.runs import history
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads.answers import is_own_run
from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.flows.flow import NOBODY, Flows
from hellig.instructions import from_data
from hellig.locales import define_message, translate
from hellig.state.runs import Run
from hellig.state.values import UnreadableError
from hellig.store import queries, retention, turns
from hellig.syntax import write_program
from hellig.text import join, literal

BUILT_IN = {
    "cancel": define_message("Stop your conversation here"),
    "status": define_message("Show what I am doing or waiting for"),
    "help": define_message("List what I can do"),
    "reset": define_message("Forget this chat's variables and history"),
    "whoami": define_message("Show your id, this chat's id and your roles"),
    "plan": define_message("Show the last program, ready for a flow file"),
}

_CANCEL_BY_ID = re.compile(r'[/!]cancel\s+(?:id=)?"?([0-9a-f]{4,20})"?', re.IGNORECASE)
_MAX_LISTED_RUNS = 20


def find_command(text: str, app: App) -> str:
    """Return the built-in command that the whole of `text` is, if any."""
    text = text.strip()
    if not text.startswith(("/", "!")):
        return ""
    name = text[1:].lower()
    if name == "start" and name not in app.flows:  # Telegram sends it when a chat is opened.
        return "help"
    return name if name in BUILT_IN else "cancel" if _CANCEL_BY_ID.fullmatch(text) else ""


def list_commands(flows: Flows) -> list[Command]:
    flows = flows.filter(lambda flow: flow.allow != NOBODY)
    commands = [Command(f.name, f.description or f.name, tuple(f.keys)) for f in flows.values()]
    options = {"cancel": ("id",)}
    return commands + [
        Command(name, translate(text), options.get(name, ())) for name, text in BUILT_IN.items()
    ]


def list_command_roles(context: ThreadContext, name: str, message: Message) -> list[str]:
    """Return the dynamic roles that the command's result depends on."""
    app = context.batch.app
    if name in ("help", "whoami"):
        return list(app.start_roles if name == "help" else app.access.dynamic_roles)
    if ADMIN not in app.access.dynamic_roles or app.access.has_role(message.sender, ADMIN):
        return []
    if name == "cancel":
        runs = _find_cancel_targets(context, message) or ()
        return [] if all(is_own_run(context, run, message) for run in runs) else [ADMIN]
    return [ADMIN] if name == "reset" and not message.address.direct else []


def _is_admin(context: ThreadContext, person: str) -> bool:
    return context.batch.app.access.has_role(person, ADMIN, context.get_resolved_roles(person))


def format_help(context: ThreadContext, person: str) -> str:
    app, resolved = context.batch.app, context.get_resolved_roles(person)
    flows = app.flows.filter(lambda flow: app.access.may_start(person, flow, resolved))
    lines = [
        translate("Tell me what you need, or use a command:")
        if app.compiler
        else translate("I can do these:")
    ]
    lines += [join([f"- `/{c.name}` ", literal(c.description)]) for c in list_commands(flows)]
    return join([*lines, "", translate("Where `/` does not work, start with `!` instead.")], "\n")


def run_command(
    context: ThreadContext, programs: ProgramDriver, name: str, message: Message
) -> None:
    if name == "help":
        context.notify(format_help(context, message.sender), message)
    elif name == "whoami":
        context.notify(_describe_person(context, message.sender), message)
    elif name == "reset":
        _reset_chat(context, message)
    elif name == "cancel":
        _cancel(context, message)
    elif name == "status":
        runs = _find_runs(context, message, everywhere=message.address.direct)
        lines = [describe_run(context, run, message.sender) for run in runs[:_MAX_LISTED_RUNS]]
        context.notify(join(lines, "\n") or translate("Nothing is running here."), message)
    else:
        context.notify(_format_plan(context, programs, message), message)


def _describe_person(context: ThreadContext, person: str) -> str:
    roles = context.batch.app.access.get_roles(person, context.get_resolved_roles(person))
    results = context.lookup.results if context.lookup else {}
    sentences = [
        translate("You are {id}, in {chat}.", id=person, chat=context.current_chat),
        translate("Roles: {roles}.", roles=", ".join(roles))
        if roles
        else translate("Roles: none."),
    ]
    if failed := ", ".join(role for role, members in results.items() if members.error):
        sentences.append(translate("I could not check: {roles}.", roles=failed))
    return join(sentences, " ")


def _find_runs(context: ThreadContext, message: Message, everywhere: bool = False) -> list[Run]:
    """Return the runs that a command means: this thread's, or else its sender's in this chat."""
    batch, thread, address = context.batch, context.thread, message.address
    keys = [thread.run_key, *(wait.run_key for wait in thread.waits if context.is_blocking(wait))]
    if address.direct:
        keys += queries.find_open_run_keys(batch.unit, chat=context.chat)
    # A native command comes from outside the thread.
    is_outside = message.loose or address.thread in ("", message.id)
    if everywhere or (not address.direct and is_outside and not any(keys)):
        own_keys = queries.find_open_run_keys(batch.unit, starter=message.sender)
        keys += [key for key in own_keys if everywhere or key.startswith(f"{context.chat}||")]
    return list(filter(None, map(batch.get_open_run, dict.fromkeys(keys))))


def _find_cancel_targets(context: ThreadContext, message: Message) -> list[Run] | None:
    """Return the runs that a cancel may mean, or None if it names one that is not open."""
    if match := _CANCEL_BY_ID.fullmatch(message.text.strip()):
        run = queries.find_run(context.batch.unit, match[1].lower())
        if not run or crosses_installations(run.chat, context.chat):
            return None
        return [run] if run.ended_at is None else None
    runs = _find_runs(context, message)
    if message.address.direct and not (runs or context.thread.inbox):
        return _find_runs(context, message, everywhere=True)
    return runs


def _cancel(context: ThreadContext, message: Message) -> None:
    batch, sender = context.batch, message.sender

    def may_cancel(run: Run) -> bool:
        return is_own_run(context, run, message) or _is_admin(context, sender)

    if (runs := _find_cancel_targets(context, message)) is None:
        return context.notify(translate("No such run is open. `!status` lists yours."), message)
    runs = [run for run in runs if may_cancel(run)] or runs[:1]
    if not runs:
        has_dropped = _take_back(context, message)
        context.notify(
            translate("Cancelled.") if has_dropped else translate("Nothing is running here."),
            message,
        )
    elif len(runs) > 1:
        opening = translate(
            "You have several conversations here. Pick one with `!cancel ID`, or reply in it:"
        )
        lines = [describe_run(context, run, message.sender) for run in runs[:_MAX_LISTED_RUNS]]
        context.notify(join([opening, *lines], "\n"), message)
    elif not may_cancel(run := runs[0]):
        context.notify(translate("Only whoever started this, or an admin, can cancel it."), message)
    elif run.ending:
        context.notify(translate("It is already cancelled, and its cleanup is under way."), message)
    else:
        origin = find_thread(batch, run.thread_key)
        if origin and origin.thread.waits:
            _take_back(origin, message)  # An answer would start a turn of its own.
        cancel_run(batch, run, sender, CANCELLED)
        is_busy = any(step.job_id and step.kind == "tool" for step in run.steps.values())
        if not run.checkpoint and (is_busy or run.status == "suspended"):
            notice = (
                translate("I will cancel it as soon as its tool has finished.")
                if is_busy
                else translate("I will cancel it as soon as it resumes, so that it can clean up.")
            )
            context.notify(notice, message)
        elif run.thread_key != context.key and not (origin and origin.thread.loose):
            context.notify(translate("Cancelled."), message)


def _take_back(context: ThreadContext, message: Message) -> bool:
    """Drop the sender's messages that this one has overtaken, as it does after downtime."""
    thread, count = context.thread, len(context.thread.inbox)
    if context.needs_backfill and message.order > thread.cancelled_before_order.get(
        message.sender, 0
    ):
        # History may bring more.
        thread.cancelled_before_order = {
            **thread.cancelled_before_order,
            message.sender: message.order,
        }
    thread.inbox[:] = [
        item
        for item in thread.inbox
        if not item.message
        or item.message.sender != message.sender
        or item.message.order >= message.order
    ]
    return len(thread.inbox) < count


def _reset_chat(context: ThreadContext, message: Message) -> None:
    batch, unit = context.batch, context.batch.unit
    if not message.address.direct and not _is_admin(context, message.sender):
        return context.notify(translate("Only an admin can reset a channel."), message)
    _take_back(context, message)
    for thread in filter(None, map(unit.get_thread, queries.find_thread_keys(unit, context.chat))):
        # A reset that is read from history can arrive after what was written later.
        thread.inbox[:] = [
            i for i in thread.inbox if i.message and 0 < message.order < i.message.order
        ]
    for run in filter(
        None, map(batch.get_open_run, queries.find_open_run_keys(unit, chat=context.chat))
    ):
        cancel_run(batch, run, message.sender, define_message("Cancelled by a reset."))
        run.transcript = []
    batch.resets.append((context.key, message))


def finish_reset(context: ThreadContext, message: Message) -> None:
    """Erase the chat's history, once the runs that the reset cancelled have added theirs."""
    unit = context.batch.unit
    unit.flush()
    retention.delete_history(unit.connection, context.chat)
    unit.sessions.forget()
    context.notify(
        translate("This chat is reset: I have forgotten its variables and history."), message
    )


def _format_plan(context: ThreadContext, programs: ProgramDriver, message: Message) -> str:
    batch = context.batch
    runs = [run for run in _find_runs(context, message) if run.checkpoint and run.checkpoint.path]
    if len(runs) == 1:
        program = history.hide_answers(
            batch.app.values, runs[0], programs.find_program(batch, runs[0])
        )
    else:
        turn = turns.read_last_turn(batch.unit, context.chat, context.key, message.sender)
        program = turn.program if turn else b""
    try:
        lines = write_program(from_data(batch.app.values.load(program)))
    except UnreadableError:
        return translate("There is no program to show here yet.")
    return join(["```\n", literal(lines.rstrip()), "\n```"])
