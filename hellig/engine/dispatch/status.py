"""The line that `/status` shows for a run."""

from hellig.engine.threads.context import ThreadContext, find_thread
from hellig.engine.threads.eligibility import get_role
from hellig.locales import define_message, translate, translate_plural
from hellig.questions import NAMED_PEOPLE
from hellig.state.runs import Run
from hellig.state.threads import Wait
from hellig.text import join


def describe_run(context: ThreadContext, run: Run, reader: str) -> str:
    message, values = _describe_activity(context, run)
    source = run.source if run.chat == context.chat or run.starter == reader else f"/{run.flow}"
    line = translate(message, id=run.id, source=source[:60], **values)
    origin = find_thread(context.batch, run.thread_key)
    if count := len(origin.thread.inbox) if origin else 0:
        queued = translate_plural("{count} more queued.", "{count} more queued.", count)
        return join([line, queued], " ")
    return line


def _describe_activity(context: ThreadContext, run: Run) -> tuple[str, dict[str, str]]:
    """Return the untranslated message, and its values other than `id` and `source`."""
    step_id, step = max(run.steps.items(), key=lambda s: s[1].kind != "timer", default=("", None))
    if run.status == "suspended":
        return define_message(
            "Run {id} ({source}) is suspended, until matching code is served."
        ), {}
    if not step or step.kind == "compile":
        return define_message("Run {id} ({source}) is working."), {}
    if step.kind == "ask" and (asked := find_thread(context.batch, step.thread_key)):
        for wait in asked.thread.waits:
            if (wait.run_key, wait.step_id) == (run.key, step_id):
                return _describe_wait(run, wait, context.now)
    if step.kind == "timer":
        time = _format_duration((step.deadline or 0) - context.now)
        return define_message("Run {id} ({source}) is sleeping for {time} more."), {"time": time}
    if step.kind == "message":
        return define_message("Run {id} ({source}) is waiting for a message."), {}
    if step.kind == "signal":
        message = define_message("Run {id} ({source}) is waiting for a signal {name}.")
    elif step.kind == "tool":
        message = define_message("Run {id} ({source}) is running tool {name}.")
    else:
        message = define_message("Run {id} ({source}) is running {kind} {name}.")
    return message, {"kind": step.kind, "name": step.name}


def _describe_wait(run: Run, wait: Wait, now: float) -> tuple[str, dict[str, str]]:
    role, name = get_role(wait), run.user_name if wait.sole_answerer else ""
    if role == NAMED_PEOPLE:
        message = define_message(
            "Run {id} ({source}) is waiting for an answer from the people asked, for up to {time} "
            "more."
        )
    elif role:
        message = define_message(
            "Run {id} ({source}) is waiting for an answer from the role {role}, for up to {time} "
            "more."
        )
    elif name:
        message = define_message(
            "Run {id} ({source}) is waiting for an answer from {name}, for up to {time} more."
        )
    else:
        message = define_message(
            "Run {id} ({source}) is waiting for an answer, for up to {time} more."
        )
    return message, {"role": role, "name": name, "time": _format_duration(wait.deadline - now)}


def _format_duration(seconds: float) -> str:
    """The units are SI symbols, which no language translates."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(round(seconds), 0)} s"
