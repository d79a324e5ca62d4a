"""The parts of a run's advance that take time: custom ops, slow flows and look-ups."""

import asyncio
import contextlib

from hellig.chat import Address, Refused, Unreachable
from hellig.engine import limits
from hellig.engine.access import Access
from hellig.engine.clock import Clock
from hellig.engine.dispatch.outcomes import Advance
from hellig.engine.observer import log
from hellig.engine.platform import Platforms, crosses_installations
from hellig.engine.roles import complete_lookup
from hellig.engine.runs.custom_ops import CustomOp
from hellig.engine.runs.journal import Outcome
from hellig.engine.runs.stepper import StepTask
from hellig.engine.workers.pool import Pool
from hellig.errors import RunError
from hellig.locales import translate

_CONCURRENT_LOOKUPS = 8
_LOOKUP_SECONDS = limits.HOUR  # After this long, a chat that cannot be located is unreachable.
_POLL_SECONDS = 0.005


class Advancer:
    def __init__(self, access: Access, platforms: Platforms, pool: Pool, clock: Clock) -> None:
        self._access = access
        self._platforms, self._pool, self._clock = platforms, pool, clock
        self._op_threads: set[asyncio.Task[None]] = set()

    async def complete(self, advance: Advance) -> None:
        """Fill in the result of `advance`."""
        if advance.op:
            advance.outcome = await self._run_op(advance, advance.op)
        elif advance.task:
            advance.outcome = await watch_flow(advance.task)
        elif advance.roles:
            await complete_lookup(self._access, self._platforms, advance.roles)
        elif advance.chats:
            limiter = asyncio.Semaphore(_CONCURRENT_LOOKUPS)
            addresses = await asyncio.gather(
                *(self._locate(chat, advance.run.chat, limiter) for chat in advance.chats)
            )
            advance.chats = dict(zip(advance.chats, addresses, strict=True))
        else:
            platform = self._platforms.find(user := advance.run.user)
            advance.user_name = await platform.get_person_name(user) if platform else user

    async def _run_op(self, advance: Advance, op: CustomOp) -> Outcome | None:
        loop, outcomes, is_done = asyncio.get_running_loop(), list[Outcome](), asyncio.Event()

        def on_outcome(outcome: Outcome) -> None:
            outcomes.append(outcome)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(is_done.set)

        op.on_outcome = on_outcome
        if advance.entries is None:
            self._op_threads.add(thread := asyncio.create_task(self._pool.call(op.execute)))
            thread.add_done_callback(self._op_threads.discard)
        elif not op.is_aborted:
            op.resume(advance.entries)
        if not op.is_aborted:
            await self._clock.wait(is_done, limits.TOOL_SECONDS)
        if op.is_aborted:  # It was evicted meanwhile, so it is repeated from the top.
            return None
        if outcomes:
            return outcomes[0]
        op.abort()
        error = RunError(
            translate("This step took too long, so I stopped."),
            f"It was op {op.attempt.instruction.op}.",
        )
        return Outcome(is_finished=True, error=error)

    async def _locate(self, chat: str, origin: str, limiter: asyncio.Semaphore) -> Address | None:
        if crosses_installations(chat, origin):
            log.warning("A run in %s cannot reach %s, which is in another workspace.", origin, chat)
            return None
        id, until, delay = chat.partition("|")[0], self._clock.now() + _LOOKUP_SECONDS, 1
        while (platform := self._platforms.find(id)) and self._clock.now() < until:
            try:
                async with limiter:
                    return await platform.locate(id)
            except (Refused, Unreachable) as error:
                log.warning("Cannot reach %s: %s", id, error)
                break
            except Exception as error:
                log.warning("Could not look up %s (%r); trying again in %d s.", id, error, delay)
                await self._clock.sleep(delay := min(delay * 2, limits.MINUTE))
        return None


async def watch_flow(task: StepTask) -> Outcome:
    """Wait, in real time, for a flow that outlasted its transaction."""
    while (outcome := task.outcome) is None:
        await asyncio.sleep(_POLL_SECONDS)
        task.interrupt_if_blocked()
    return outcome
