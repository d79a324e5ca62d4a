"""The frame that a tool, agent or compiler runs in under a Bot."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from hellig.chat import Refused
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.dispatch.calls import get_nested_tool_key
from hellig.engine.dispatch.steps import Call
from hellig.engine.runs import history
from hellig.engine.workers.services import Services
from hellig.errors import RunError
from hellig.frame import Effect, Frame, finishes_blocking, is_pending, settle
from hellig.locales import translate
from hellig.questions import Question
from hellig.session import recent
from hellig.store import queries
from hellig.store.base import Connection
from hellig.store.unit_of_work import UnitOfWork
from hellig.text import MASK
from hellig.values import File

_MAX_IMAGE_COUNT = 10


class BufferedIO:
    """A call's IO. Its worker posts what it has said."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.is_closed = False  # The call has ended, or was abandoned.
        self._listener: Callable[[], object] | None = None

    def set_listener(self, listener: Callable[[], object]) -> None:
        """Have `listener` called, in any thread, whenever there is text to take."""
        self._listener = listener
        if self.texts:
            listener()

    def say(self, text: str) -> None:
        if not self.is_closed:
            self.texts.append(text if isinstance(text, str) else str(text))
            if self._listener:
                self._listener()

    def ask(self, prompt: str) -> str:
        raise RuntimeError(
            "A tool, agent or compiler cannot ask under a Bot, since it cannot wait through a "
            "restart. Ask in the flow, or in a custom op."
        )

    def take_texts(self) -> list[str]:
        texts = self.texts[:]
        del self.texts[: len(texts)]
        return texts


class CallFrame(Frame):
    """It may say things and read the scope. It cannot ask, since it is not replayed."""

    def __init__(self, services: Services, call: Call) -> None:
        self._services, self._call, self._run = services, call, call.run
        self.runtime, self.id, self.scope = services.app.runtime, call.run.id, call.scope
        self.chat = f"{call.run.chat.partition(':')[0]}:{call.run.address.chat}"
        self.starter, self.approver = call.run.starter, call.approver
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self.io = self.output = BufferedIO()
        self.previewed = ""
        self.tasks: set[asyncio.Task[Any]] = set()

    def preview(self, text: str) -> None:
        self.previewed = text

    def ask(self, question: Question) -> Any:
        if question.approves:
            raise RunError(
                translate("That tool needs approval, which I cannot ask for from here."),
                f"Call {question.approves[0]} from a flow, a custom op or an openai_agent.",
            )
        return self.output.ask(question.prompt)

    def on_loop(self) -> bool:
        return threading.get_ident() == self._loop_thread

    def perform(self, effect: Effect) -> Any:
        if effect.kind == "tool":
            if self.output.is_closed:
                raise RunError(translate("The run has ended."))
            self._services.store.run_blocking(
                partial(self._record_nested_tool, effect), writes=True
            )
        result = finishes_blocking(effect)
        if not is_pending(effect, result):
            return result
        if self.on_loop():
            return settle(effect, result)
        return asyncio.run_coroutine_threadsafe(self._settle(effect, result), self._loop).result()

    async def _settle(self, effect: Effect, result: Any) -> Any:
        """Await `result` for blocking code, in a task that ends with the call."""
        task = asyncio.current_task()
        assert task
        if self.output.is_closed:
            task.cancel()
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return await settle(effect, result)

    def _record_nested_tool(self, effect: Effect, connection: Connection) -> None:
        """Note, before it starts, a tool that forbids repeating this call after a crash."""
        run, unit = self._run, UnitOfWork(connection, self._services.clock.now())
        arguments = MASK if run.has_private_inputs else effect.text
        unit.add_audit(run.chat, run.id, "tool started", run.starter, effect.name, arguments)
        if not effect.retry_safe:
            key = get_nested_tool_key(run.id, self._call.step_id, self._call.job_id)
            unit.put_key(run.chat, key, limits.START_KEY_SECONDS, effect.name)
        unit.flush()

    async def history(self) -> list[dict[str, str]]:
        def read_history(batch: Batch) -> list[dict[str, str]]:
            return history.read_history(batch.unit, self._run, thread_only=True)

        earlier = await self._services.dispatcher.submit(self._run.chat, read_history)
        return history.drop_known_quotes(recent([*earlier, *history.get_transcript(self._run)]))

    async def images(self) -> list[File]:
        platform = self._services.platforms[self._run.chat.partition(":")[0]]
        try:
            return [await platform.download(image) for image in self._run.images[:_MAX_IMAGE_COUNT]]
        except Refused as error:
            raise RunError(translate("I could not fetch the image."), str(error)) from None

    async def tokens_today(self) -> int:
        person, day = self.starter or self.chat, self._get_day()
        return await self._services.store.read(
            lambda db: queries.read_daily_tokens(db, person, day)
        )

    async def spend(self, tokens: int) -> None:
        self._services.observer.tokens(tokens)
        usage = self.starter or self.chat, self._get_day(), self.id, self._run.chat, tokens
        await self._services.dispatcher.submit(
            "", lambda b: queries.add_token_usage(b.unit.connection, *usage)
        )

    def _get_day(self) -> int:
        return int(self._services.clock.now() // limits.DAY)
