"""The event loop of one Python flow, which turns what the flow awaits into actions."""

import asyncio
import collections
import contextvars
import opcode
import sys
import weakref
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any, NoReturn

from hellig.actions import Action, Cancel, Request, Say, compute_digest
from hellig.engine import limits
from hellig.engine.app import App
from hellig.engine.platform import Platforms
from hellig.engine.runs import effects
from hellig.engine.runs.event_loop import Callback, DeterministicLoop, FlowFuture, FlowTask
from hellig.errors import FlowError, RunError
from hellig.flows.context import Context
from hellig.flows.host import StepResult, current_host
from hellig.flows.python_flow import PythonFlow
from hellig.locales import current_locale, translate
from hellig.state.runs import JournalEntry, Run
from hellig.text import join, literal
from hellig.values import File, Person

_POP_TOP = opcode.opmap["POP_TOP"]  # Discards the value of an expression statement.


class _Evicted(BaseException):
    """Raised at each step of a flow that is being dropped, so that its cleanup does nothing."""


class FlowLoop(DeterministicLoop):
    """Implements `FlowHost`. While `is_replaying`, posts are matched instead of sent."""

    def __init__(self, app: App, platforms: Platforms, flow: PythonFlow, run: Run) -> None:
        super().__init__(run.started_at)
        self._app, self._platforms, self.flow, self._chat = app, platforms, flow, run.chat
        self._locale = app.locales.select(run.locale)
        self.runtime, self.run_id = app.runtime, run.id
        self.role_names: Collection[str] = app.access.roles
        self.user = Person(run.user, run.user_name or ("" if run.user else "everyone"))
        self.pending: dict[str, tuple[Request, FlowFuture]] = {}
        self.cancelled_ids: set[str] = set()
        self.actions: list[Action] = []
        self.entries: list[JournalEntry] = []
        self.recorded_posts: dict[str, collections.deque[str]] = {}
        self.failed_tasks: list[FlowTask] = []
        self.post_count = 0
        self.is_replaying = self.is_evicted = False
        self.sequence = -1  # Of the last entry that was delivered.
        self.raised_at: dict[BaseException, int] = {}  # The sequence when each was first seen.
        self.abort_error: RunError | None = None  # Steps are withheld until the run is cancelled.
        self._step_count, self._step_limit = 0, limits.STEPS_PER_PYTHON_RUN
        # The location and error message of each call, and the action and entry counts before it.
        self._unawaited: dict[object, tuple[str, str, int, int]] = {}
        self._coroutine_refs: set[weakref.ref[object]] = set()
        self.discarded_calls: list[object] = []  # Keys of `_unawaited`.

    def start(self, inputs: dict[str, Any]) -> None:
        context = contextvars.Context()
        context.run(current_host.set, self)
        context.run(current_locale.set, self._locale)
        coroutine, location = self.flow.run(Context(self), inputs), self._format_location()
        self.root = self.start_task(coroutine, location, {"context": context})

    def evict(self) -> None:
        self.is_evicted = True
        for _ in range(10):  # A `finally` may wait again, or start tasks.
            for task in list(self.tasks):
                task.cancel()
            self.run_until_idle()

    def release_cycles(self) -> None:
        """Drop what refers back to a finished loop, which would keep it until a full collection."""
        if hasattr(self, "root"):
            del self.root
        for references in (self.pending, self.actions, self.raised_at, self.failed_tasks):
            references.clear()

    def on_task_done(self, task: FlowTask) -> None:
        super().on_task_done(task)
        if not task.cancelled() and (error := asyncio.Task.exception(task)):
            self.raised_at.setdefault(error, self.sequence)
            self.failed_tasks.append(task)

    def find_location(self, depth: int = 1) -> str:
        """Return the innermost line of the flow's file, from `depth` frames up the stack."""
        frame: Any = sys._getframe(depth)
        path = self.flow.path
        while frame and frame.f_code.co_filename != path:
            frame = frame.f_back
        if frame:
            return self._format_location(frame.f_lineno)
        if isinstance(task := asyncio.current_task(self), FlowTask):
            return task.location
        return self._format_location()

    def _format_location(self, line_number: int = 0) -> str:
        return f"{self.flow.file_name}:{line_number or self.flow.line}"

    def create_error(self, message: str, location: str = "") -> FlowError:
        where = location or self.find_location()
        with current_locale.set(self._locale):  # `message` is for the flow's author.
            notice = translate(
                "The flow {flow} has a mistake at {location}.", flow=self.flow.name, location=where
            )
        return FlowError(join([notice, literal(message)], " "))

    def refuse_io(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.create_error(
            "It uses a socket, a thread or a subprocess, which every replay would repeat. "
            "Move that into a @bot.tool function, and await the tool."
        )

    def refuse_unordered_coroutines(self) -> NoReturn:
        raise self.create_error(
            "The order of the coroutines in asyncio.as_completed() must repeat on replay. "
            "Pass a list."
        )

    def register_class(self, annotation: Any) -> None:
        self._app.values.register(annotation)

    def _add_unawaited(self, message: str) -> object:
        token = object()
        self._unawaited[token] = self.find_location(), message, len(self.actions), len(self.entries)
        return token

    def expect_await(self) -> Callable[[], None]:
        token = self._add_unawaited(
            "The approval is never awaited. Write `await` before request_approval()."
        )
        return lambda: self._unawaited.__delitem__(token) if token in self._unawaited else None

    def watch_coroutine(self, coroutine: object, name: str, caller: FrameType) -> None:
        code, line_number, step_count = caller.f_code, caller.f_lineno, self._step_count

        # A stored coroutine may be awaited later, or be skipped after an exception. So only
        # one that its own statement frees, with no step in between, is an error.
        def check_discarded(reference: weakref.ref[object]) -> None:
            self._coroutine_refs.discard(reference)
            if (
                self._step_count == step_count
                and (frame := sys._getframe().f_back)
                and frame.f_code is code
                and frame.f_lineno == line_number
                and code.co_code[frame.f_lasti] == _POP_TOP
            ):
                message = f"The call is never awaited. Write `await` before {name}()."
                self.discarded_calls.append(self._add_unawaited(message))

        self._coroutine_refs.add(weakref.ref(coroutine, check_discarded))

    def pop_discarded_errors(self) -> list[FlowError]:
        """Return an error for each discarded call, which then no longer withholds steps."""
        calls = [self._unawaited.pop(token) for token in self.discarded_calls]
        self.discarded_calls.clear()
        return [self.create_error(message, location) for location, message, *_ in calls]

    def check_awaits(self) -> None:
        """Once the loop is idle: withhold the new actions if a call was never awaited."""
        if self._unawaited and not self.abort_error:
            location, message, action_count, entry_count = next(iter(self._unawaited.values()))
            later_actions = self.actions[action_count:]
            self.actions[action_count:] = [a for a in later_actions if not isinstance(a, Say)]
            self.post_count -= len(self.entries[entry_count:])
            del self.entries[entry_count:]
            self.abort_error = self.create_error(message, location)

    def resume_steps(self) -> None:
        """Allow the steps of the cleanup, after an abort."""
        if self.abort_error and self._step_limit == limits.STEPS_PER_PYTHON_RUN:
            self._step_limit += limits.CLEANUP_STEPS
        self.abort_error = None
        self._unawaited.clear()
        self.discarded_calls.clear()

    def _count_step(self) -> None:
        if self.is_evicted:
            raise _Evicted
        if handled := sys.exception():  # Steps in a `finally` come after the failure.
            self.raised_at.setdefault(handled, self.sequence)
        self._step_count += 1
        if self._step_count > self._step_limit and not self.abort_error:
            notice = translate(
                "I stopped after {count} steps in one run.",
                count=f"{limits.STEPS_PER_PYTHON_RUN:,}",
            )
            self.abort_error = RunError(notice)
        elif len(self.pending) >= limits.OPEN_STEPS and not self.abort_error:
            notice = translate(
                "I stopped, because this run has over {count} steps open at once.",
                count=f"{limits.OPEN_STEPS:,}",
            )
            self.abort_error = RunError(notice)

    def request_step(self, request: Request) -> asyncio.Future[StepResult]:
        self._count_step()
        request.step_id, request.location = self.allocate_step_id(), self.find_location(3)
        future = self.create_future()
        future.step_id, future.sequence = request.step_id, self.sequence
        self.pending[request.step_id] = request, future
        self.actions.append(request)
        return future

    def is_awaiting_tool(self, task: FlowTask) -> bool:
        """Return whether `task` awaits a tool that it called before the last delivered entry."""
        step = self.pending.get(f"{task.path}{task.step_count}")
        return step is not None and step[0].kind == "tool" and step[1].sequence < self.sequence

    def on_step_cancelled(self, step_id: str) -> None:
        effect = self.pending.pop(step_id)[0].effect
        self.cancelled_ids.add(step_id)
        is_sync_tool = effect is not None and effect.kind == "tool" and effect.blocks
        self.actions.append(Cancel(step_id, is_sync_tool))

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = Callback(callback, args, context)
        future = self.request_step(Request("timer", deadline=min(when, 1e11)))
        handle.on_cancel = future.cancel

        def fire(future: asyncio.Future[Any]) -> None:
            if not handle.is_cancelled:
                handle.context.run(callback, *args)

        future.add_done_callback(fire)
        return handle

    def post_text(self, text: str, chat: str, id: str, only_to: str) -> str:
        self._count_post(text)
        digest = compute_digest(f"{chat}{only_to}\0{id}")
        if recorded := self.recorded_posts.get(digest):
            return recorded.popleft()
        if self.is_replaying or (self._unawaited and self.abort_error):
            return ""
        self.post_count += 1
        key = f"{self.run_id}{self.post_count:x}"
        self.actions.append(
            Say(text, chat, key, only_to=only_to, location=chat and self.find_location())
        )
        self.entries.append(JournalEntry(key, "completed", self.now, "say", chat, digest))
        return key

    def edit_post(self, text: str, chat: str, id: str, key: str, only_to: str) -> str:
        if not key:
            return self.post_text(text, chat, id, only_to)
        self._count_post(text)
        if not (self.is_replaying or (self._unawaited and self.abort_error)):
            self.actions.append(Say(text, chat, key, is_edit=True, only_to=only_to))
        return key

    def _count_post(self, text: str) -> None:
        self._count_step()
        if self._step_count > self._step_limit:  # A post does not wait, so it cannot be withheld.
            self._step_limit += limits.CLEANUP_STEPS * (
                self._step_limit == limits.STEPS_PER_PYTHON_RUN
            )
            error, self.abort_error = self.abort_error, None
            raise error or _Evicted
        if len(text) > limits.POST_CHARACTERS:
            raise self.create_error("The post is over 1 MB. Send a File instead.")

    async def get_members(self, role: str) -> list[Person]:
        effect = effects.create_member_lookup(self._platforms, self._app.access, role, self._chat)
        members = (await self.request_step(Request.from_effect(effect))).value
        return [Person(id, name) for id, name in members]

    async def download_file(self, attachment: dict[str, Any], sender: str) -> File | None:
        effect = effects.create_download(self._platforms, sender, attachment)
        file: File | None = (await self.request_step(Request.from_effect(effect))).value
        return file
