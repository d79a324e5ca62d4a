"""What reaches runs from outside the chat: starts from code or a schedule, and signals."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hellig.actions import compute_digest
from hellig.chat import Refused, Unreachable
from hellig.engine import limits, subjects
from hellig.engine.batch import Batch
from hellig.engine.dispatch import signals, starts
from hellig.engine.observer import log
from hellig.engine.runs.programs import dump_program
from hellig.engine.workers.services import Services
from hellig.errors import RunError
from hellig.flows import Flow, Schedule
from hellig.flows.context import get_signal_topic
from hellig.flows.python_flow import PythonFlow
from hellig.flows.walk import every_step
from hellig.state.records import clean_text
from hellig.state.threads import QueuedStart
from hellig.store import queries
from hellig.values import File


class Triggers:
    def __init__(self, services: Services) -> None:
        self._app, self._platforms, self._clock = services.app, services.platforms, services.clock
        self._store, self._dispatcher = services.store, services.dispatcher

    async def start_flow(
        self, name: str, chat: str, key: str | None, values: Mapping[str, Any]
    ) -> bool:
        """Store a start; return False if this flow has had this `key` in this chat already."""
        app, platform = self._app, self._platforms.find(chat)
        if (flow := app.flows.get(name)) is None:
            raise KeyError(f"There is no flow {name!r}. The flows are: {', '.join(app.flows)}.")
        if platform is None or "|" in chat or not chat.partition(":")[2]:
            served = ", ".join(self._platforms) or "none"
            raise ValueError(f"{chat!r} is not a chat id on a platform with a token ({served}).")
        asks = (step.args for step in every_step(flow.instructions) if step.op == "ask")
        if reserved := values.keys() & {
            ask.get("var") for ask in asks if ask.get("by") or ask.get("each")
        }:
            raise ValueError(f"{', '.join(sorted(reserved))} must be answered by the people asked.")
        start, files = QueuedStart(f"/{flow.name}", flow.name), list[File]()
        try:
            start.values = starts.dump_values(app, flow, values, files)
            if not isinstance(flow, PythonFlow):
                answers = {k: str(values[k]) for k in flow.keys if values.get(k) is not None}
                start.program = dump_program(app, flow.program(start.source, answers), files)
            address = await platform.locate(
                await self._store.read(partial(queries.find_current_chat, chat=chat))
            )
        except (RunError, Refused, Unreachable) as error:
            raise ValueError(f"Cannot start {flow.name} in {chat}: {error}") from None
        start.user = chat if address.direct else ""
        idempotency_key = "" if key is None else f"start:{flow.name}:{compute_digest(key)}"
        arguments = platform.name, address, start, files, idempotency_key
        return await self._dispatcher.submit(
            f"{platform.name}:{address.chat}", starts.queue_start, *arguments
        )

    async def send_signal(
        self, name: str, key: str | int, value: Any, idempotency_key: str | None = None
    ) -> bool:
        """Store a signal; return False if it has been sent with this `idempotency_key` already."""
        topic, files = clean_text(get_signal_topic(name, key)), list[File]()
        try:
            blob = self._app.dump_value(value, subjects.SIGNAL_VALUE, files, name)
        except RunError as error:
            raise ValueError(str(error)) from None
        if files:
            raise ValueError(
                f"The value of the signal {name} holds a File. Send its location instead."
            )
        once = (
            ""
            if idempotency_key is None
            else f"signal:{compute_digest(f'{topic} {idempotency_key}')}"
        )
        return await self._dispatcher.submit(signals.LOCK, signals.send_signal, topic, blob, once)

    async def run_schedules(self) -> None:
        while True:
            await self._clock.sleep(max(await self.fire_schedules() - self._clock.now(), 0.01))

    async def fire_schedules(self) -> float:
        """Start each scheduled flow that is due, once; return when to look again."""
        next_at = self._clock.now() + limits.MINUTE
        for flow in self._app.flows.values():
            if flow.schedule and self._platforms.find(flow.schedule.chat):
                try:
                    next_at = min(next_at, await self._fire_schedule(flow, flow.schedule))
                except Exception as error:
                    log.warning("The schedule of %s will be tried again: %r", flow.name, error)
                    next_at = min(next_at, self._clock.now() + 10)
        return next_at

    async def _fire_schedule(self, flow: Flow, schedule: Schedule) -> float:
        name, now = f"schedule {flow.name} {schedule.cron} {schedule.tz}", self._clock.now()

        def store_time(batch: Batch) -> None:
            batch.unit.put_counter(name, now)

        if fired_at := await self._dispatcher.submit(
            "", lambda batch: batch.unit.get_counter(name)
        ):
            if (due := schedule.next_after(fired_at)) > now:
                return due
            try:
                # Every replica, and a retry after a crash, arrives at the same key.
                await self.start_flow(flow.name, schedule.chat, f"schedule {due:.0f}", {})
            except signals.QueueFullError:
                raise
            except ValueError as error:
                log.error("%s", error)
        await self._dispatcher.submit("", store_time)
        return schedule.next_after(now)
