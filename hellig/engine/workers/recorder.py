"""Stores what a worker has done, through a store outage, so that it is not done again."""

from collections.abc import Callable
from typing import Any, Concatenate

from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.clock import Clock
from hellig.engine.dispatch.dispatcher import Dispatcher
from hellig.store import StoreError


class Recorder:
    def __init__(self, dispatcher: Dispatcher, clock: Clock) -> None:
        self._dispatcher, self._clock = dispatcher, clock
        self._give_up_at = float("inf")
        self.lost_count = 0

    def begin_grace_period(self) -> None:
        self._give_up_at = self._clock.now() + limits.STORE_GRACE_SECONDS

    async def record[**P, T](
        self,
        key: str,
        function: Callable[Concatenate[Batch, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        try:
            return await self._dispatcher.submit(key, function, *args, **kwargs)
        except StoreError as error:
            result: T = await self.retry_record(error, key, function, *args)
            return result

    async def retry_record(
        self, error: StoreError, key: str, function: Callable[..., Any], *args: Any
    ) -> Any:
        """Submit `function` again after `error`, until it is stored or the grace period ends."""
        failure_count = 0
        while self._clock.now() < self._give_up_at:
            failure_count += 1
            await self._clock.sleep(min(0.1 * failure_count, 2))
            try:
                return await self._dispatcher.submit(key, function, *args)
            except StoreError as latest:
                error = latest
        self.lost_count += 1
        raise error
