"""Records what became of a call: its result, its retry, or a crash during it."""

from msgspec import Struct

from hellig.engine import limits, subjects
from hellig.engine.batch import Batch
from hellig.engine.dispatch.completion import suspend_run
from hellig.engine.dispatch.steps import Call
from hellig.engine.observer import log
from hellig.engine.threads.context import find_thread, open_run_thread
from hellig.engine.threads.privacy import mask_post
from hellig.errors import RunError
from hellig.locales import translate
from hellig.state.records import encode_record
from hellig.state.runs import Event, Run, Step
from hellig.text import MASK
from hellig.values import File

_TIMED_OUT, _INTERRUPTED = "took too long", "was interrupted by a restart"  # For the audit trail.
_MAX_BACKOFF_SECONDS = 5 * limits.MINUTE


class CallResult(Struct):
    event: Event
    value: bytes | None = None
    detail: str = ""
    files: list[File] = []
    may_retry: bool = False
    traceback: str = ""


def get_nested_tool_key(run_id: str, step_id: str, job_id: int) -> str:
    """Name the record that a call has started a tool, which forbids repeating it after a crash."""
    return f"tool-in:{run_id}:{step_id}:{job_id}"


def find_step(batch: Batch, call: Call) -> tuple[Run, Step] | None:
    """Return the call's run and step, unless it was cancelled or another process took it over."""
    run = batch.get_open_run(call.run.key)
    step = run.steps.get(call.step_id) if run else None
    return (run, step) if run and step and step.job_id == call.job_id else None


def post_output(batch: Batch, call: Call, texts: list[str]) -> bool:
    """Post what a call has said. Return whether its step is still open."""
    if not (found := find_step(batch, call)):
        return False
    run = found[0]
    try:
        for text in texts:
            open_run_thread(batch, run, run.thread_key).say(run, text)
    except RunError as error:
        batch.request_ending(run, "failed", error.notice)
    return True


def record_result(batch: Batch, call: Call, texts: list[str], result: CallResult) -> None:
    if (texts and not post_output(batch, call, texts)) or not (found := find_step(batch, call)):
        return
    run, step = found
    run.crash_count = 0
    if result.event == "attempt failed":  # It could not read a variable, so it did not get far.
        if step.retry_safe:
            step.job_id = 0
            return suspend_run(batch, run, result.detail)
        subject, _, cause = result.detail.partition(": ")
        result.event, result.detail = (
            "rejected",
            translate(
                "I can no longer read {subject}: {cause}",
                subject=subjects.translate_subject(subject),
                cause=cause,
            ),
        )
    if result.event == "unknown":
        return _resolve_unknown(batch, run, call.step_id, _TIMED_OUT, step.retry_safe)
    detail = MASK if run.has_private_inputs and result.event == "failed" else result.detail
    detail = mask_post(run, detail)
    if step.kind == "tool":
        event = "tool failed" if result.event == "failed" else "tool finished"
        batch.unit.add_audit(run.chat, run.id, event, run.starter, step.name, detail)
    if not (result.may_retry and _schedule_retry(batch, run, call.step_id, detail)):
        entry = batch.resolve_step(run, call.step_id, result.event, detail)
        entry.result, entry.traceback = result.value, result.traceback
        batch.keep_files(run.chat, result.files)


def _schedule_retry(batch: Batch, run: Run, step_id: str, detail: str) -> bool:
    step = run.steps[step_id]
    if step.attempt_count > step.retries or (run.ending and not run.ending.is_raised):
        return False
    run.inputs.append(step.create_entry(step_id, "attempt failed", batch.now, detail))
    step.job_id = 0
    step.deadline = batch.now + min(2 ** min(step.attempt_count - 1, 20), _MAX_BACKOFF_SECONDS)
    batch.schedule(run.key)
    return True


def _resolve_unknown(batch: Batch, run: Run, step_id: str, how: str, may_retry: bool) -> None:
    step = run.steps[step_id]
    nested = batch.unit.get_key(run.chat, get_nested_tool_key(run.id, step_id, step.job_id))
    if step.retry_safe and not nested and step.kind != "tool":
        notice = (
            translate("This step took too long, so I stopped.")
            if how == _TIMED_OUT
            else translate("This step was interrupted by a restart, so I stopped.")
        )
        detail = f"{notice}\nIt was {step.kind} {step.name}."
    else:
        name = nested or step.name
        batch.unit.add_audit(run.chat, run.id, "tool unknown", run.starter, name, how)
        if may_retry and not nested and _schedule_retry(batch, run, step_id, f"It {how}."):
            return
        name = name or translate("A step")
        if how == _TIMED_OUT:
            notice = translate("{name} took too long, so its outcome is unknown.", name=name)
        else:
            notice = translate(
                "{name} was interrupted by a restart, so its outcome is unknown.", name=name
            )
        detail = " ".join([notice, translate("I will not run it again unless you ask.")])
    batch.resolve_step(run, step_id, "unknown", detail)


def recover_key(batch: Batch, key: str, job_id: int, has_started: bool) -> None:
    """Release a thread or a run from a job that no process is doing, and wake it."""
    batch.schedule(key)
    if "||" not in key:
        if (context := find_thread(batch, key)) and context.thread.job_id == job_id:
            context.thread.job_id = 0
        return
    if not (run := batch.get_open_run(key)):
        return
    has_crashed = False
    if run.job_id == job_id:
        run.job_id, run.is_runnable, has_crashed = 0, True, has_started
    for step_id, step in list(run.steps.items()):
        if not job_id or step.job_id != job_id:  # A postponed key has the job id 0.
            continue
        nested = batch.unit.get_key(run.chat, get_nested_tool_key(run.id, step_id, job_id))
        if step.is_cancelled or (has_started and (nested or not step.retry_safe)):
            _resolve_unknown(batch, run, step_id, _INTERRUPTED, may_retry=False)
        else:
            log.warning("Run %s was interrupted in %s %s.", run.id, step.kind, step.name)
            step.job_id, has_crashed = 0, has_started
    run.crash_count += has_crashed
    if has_crashed and run.crash_count >= limits.CRASHES:
        batch.unit.set_aside(run.chat, f"run {run.id}", encode_record(run))
        notice = translate(
            "I crashed {count} times on this message, so I have set it aside.", count=limits.CRASHES
        )
        unstarted = [id for id, step in run.steps.items() if step.is_call and not step.job_id]
        for step_id in unstarted:
            batch.resolve_step(run, step_id, "unknown", notice)
        if not unstarted:
            batch.request_ending(run, "failed", notice)
        run.crash_count = 0


class IsolatedRetries:
    """Interrupted steps are retried one at a time, to find which one crashes the process."""

    SECONDS = 10  # A slow retry holds the others up no longer than this.

    def __init__(self) -> None:
        self._holder, self._since = "", 0.0
        self._waiting: dict[str, None] = {}

    def acquire(self, run: Run, now: float) -> bool:
        if self._holder not in ("", run.key) and now - self._since < self.SECONDS:
            self._waiting[run.key] = None
            return False
        self._waiting.pop(run.key, None)
        self._holder, self._since = run.key, now
        return True

    def release(self, batch: Batch, run: Run) -> None:
        if self._holder == run.key:
            self._holder = ""
            batch.postponed_keys |= self._waiting
            self._waiting = {}
