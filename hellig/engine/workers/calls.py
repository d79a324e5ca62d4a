"""Runs a tool, an agent or a compiler, and shows the thread that it is working."""

import asyncio
import contextlib
import traceback
from collections.abc import Sized
from functools import partial
from typing import Any

from hellig.engine import limits, subjects
from hellig.engine.dispatch import calls
from hellig.engine.dispatch.calls import CallResult
from hellig.engine.dispatch.steps import Call
from hellig.engine.observer import log, run_id
from hellig.engine.platform import Platform
from hellig.engine.runs.error_codec import describe_error
from hellig.engine.runs.programs import dump_program
from hellig.engine.runs.scope import IncompatibleStateError
from hellig.engine.threads import previews
from hellig.engine.workers.call_frame import CallFrame
from hellig.engine.workers.pool import Pool
from hellig.engine.workers.recorder import Recorder
from hellig.engine.workers.running_jobs import RunningJob
from hellig.engine.workers.services import Services
from hellig.errors import HaltError, RunError
from hellig.frame import active, finishes_blocking, is_pending, settle
from hellig.secrets import conceal_tail, redact
from hellig.state.records import clean_text
from hellig.store import StoreError

_PREVIEW_TICK_SECONDS = 0.3
_TICK_SECONDS = 1
_MAX_CHECKS_PER_SECOND = 500  # Over all calls. With more of them, each ticks less often.
_UNWIND_SECONDS = 1
_PREVIEWED_LENGTH = 20_000  # Only the first chunk is previewed.
_MAX_FRAMES = 20


class RunningCall:
    _changed: asyncio.Event | None = None  # Set once the call has had to wait.
    _typing: asyncio.Task[None] | None = None
    _is_cancelled, _previewed = False, ""

    def __init__(self, services: Services, pool: Pool, recorder: Recorder, call: Call) -> None:
        self._services, self._pool, self._recorder, self._call = services, pool, recorder, call
        self._frame = CallFrame(services, call)

    def cancel(self) -> None:
        """Stop waiting for it. Async work is cancelled; a thread cannot be."""
        self._is_cancelled = True
        if self._changed:
            self._changed.set()

    async def run(self, job: RunningJob, running_calls: Sized) -> None:
        call, clock = self._call, self._services.clock
        run_id.set(call.run.id)
        if call.run.locale:
            self._services.app.locales.activate(call.run.locale)
        started_at = clock.now()
        task = asyncio.Task(self._execute(), eager_start=not self._is_cancelled)
        try:
            if not task.done():
                await self._supervise(task, started_at, running_calls)
            result = task.result() if task.done() else CallResult("unknown")
        finally:
            self._frame.output.is_closed = True
            tasks = (task, self._typing, *self._frame.tasks)
            cancelled = [pending for pending in tasks if pending and pending.cancel()]
        if not self._is_cancelled:
            self._services.observer.step(call.effect.kind, clock.now() - started_at)
            texts = self._frame.output.take_texts()
            job.record_result(call.run.key, calls.record_result, call, texts, result)
        if cancelled:  # Their `finally` may still use the store, as to record a model's tokens.
            await asyncio.wait(cancelled, timeout=_UNWIND_SECONDS)

    async def _supervise(
        self, task: asyncio.Task[CallResult], started_at: float, running_calls: Sized
    ) -> None:
        """Report progress until `task` ends, times out or is cancelled."""
        call, clock = self._call, self._services.clock
        is_model = call.effect.kind in ("compile", "agent", "model")
        deadline = started_at + (
            call.effect.timeout or (limits.MODEL_SECONDS if is_model else limits.TOOL_SECONDS)
        )
        self._next_preview_at = 0.0
        self._next_typing_at = self._next_check_at = started_at + _TICK_SECONDS
        changed = self._changed = asyncio.Event()
        self._frame.output.set_listener(partial(task.get_loop().call_soon_threadsafe, changed.set))
        while not (task.done() or self._is_cancelled) and (now := clock.now()) < deadline:
            interval = max(_TICK_SECONDS, len(running_calls) / _MAX_CHECKS_PER_SECOND)
            tick = _PREVIEW_TICK_SECONDS if call.streams else interval
            await clock.wait(changed, min(tick, deadline - now))
            changed.clear()
            if not (task.done() or self._is_cancelled):
                await self._report_progress(interval)

    async def _execute(self) -> CallResult:
        effect = self._call.effect
        active.set(self._frame)
        try:
            result = (
                await self._pool.call(partial(finishes_blocking, effect))
                if effect.blocks
                else effect.call()
            )
            return self._encode_result(
                await settle(effect, result) if is_pending(effect, result) else result
            )
        except IncompatibleStateError as error:
            return CallResult("attempt failed", detail=str(error))
        except BaseException as error:  # Even sys.exit() in a tool ends only its run.
            return self._encode_error(error)
        finally:
            if self._changed:
                self._changed.set()

    def _encode_result(self, value: Any) -> CallResult:
        call, app, result = self._call, self._services.app, CallResult("completed")
        subject = subjects.VARIABLE if call.variable else subjects.RESULT
        try:
            if call.effect.kind == "compile":
                result.value = dump_program(app, value, result.files)
            elif call.variable is not None:
                result.value = app.dump_value(
                    value, subject, result.files, call.variable or call.effect.name
                )
        except RunError as error:
            separator = (
                "\n" if call.run.checkpoint else " "
            )  # A flow's author needs the fix at hand.
            return CallResult("rejected", detail=f"{error.notice}{separator}{error.detail}")
        return result

    def _encode_error(self, error: BaseException) -> CallResult:
        run, effect, values = self._call.run, self._call.effect, self._services.app.values
        if not (isinstance(error, RunError | HaltError) or self._frame.output.is_closed):
            traced = None if run.has_private_inputs else error
            log.warning("Run %s: %s %s raised", run.id, effect.kind, effect.name, exc_info=traced)
        detail = clean_text(redact(repr(error)))[:2000]
        blob = values.dump(describe_error(error, values), [])
        may_retry = not isinstance(error, HaltError)
        return CallResult(
            "failed", blob, detail, may_retry=may_retry, traceback=_format_frames(error)
        )

    async def _report_progress(self, check_interval: float) -> None:
        call, now = self._call, self._services.clock.now()
        platform = self._services.platforms.find(call.run.chat)
        if texts := self._frame.output.take_texts():
            self._is_cancelled |= not await self._recorder.record(
                call.run.key, calls.post_output, call, texts
            )
        with contextlib.suppress(StoreError):
            if now >= self._next_check_at:  # Another process may have cancelled the step.
                self._next_check_at = now + check_interval
                is_open = await self._services.dispatcher.submit(
                    call.run.key, calls.post_output, call, []
                )
                self._is_cancelled |= not is_open
            if platform and platform.is_open:
                await self._show_preview(platform, now)
                self._show_typing(platform, now)

    async def _show_preview(self, platform: Platform, now: float) -> None:
        call, text = self._call, self._frame.previewed[:_PREVIEWED_LENGTH]
        is_new = text != self._previewed and text.strip()
        if call.streams and platform.streams and is_new and now >= self._next_preview_at:
            update = call.run.key, call.step_id, conceal_tail(text)
            if await self._services.dispatcher.submit(
                call.run.key, previews.start_preview, *update
            ):
                self._previewed, self._next_preview_at = text, now + platform.limits.draft_interval

    def _show_typing(self, platform: Platform, now: float) -> None:
        async def show_typing() -> None:
            try:
                await platform.typing.show_typing(self._call.address) if platform.typing else None
            except Exception as error:
                log.debug("The typing signal failed in %s: %r", self._call.run.chat, error)

        if platform.typing and now >= self._next_typing_at and not self._previewed:
            self._next_typing_at = now + platform.limits.typing_interval
            if self._typing:
                self._typing.cancel()
            self._typing = asyncio.create_task(show_typing())


def _format_frames(error: BaseException) -> str:
    """Return the innermost frames of `error`, without those that only dispatch the call."""
    frames = [
        (frame, line_number)
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] != "hellig"
    ]
    summary = traceback.StackSummary.extract(frames[-_MAX_FRAMES:])
    return clean_text(redact("".join(summary.format())))
