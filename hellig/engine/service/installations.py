"""The engine's side of `InstallationRegistry`."""

from collections.abc import Callable
from functools import partial
from typing import Any, override

from hellig.engine.batch import Batch
from hellig.engine.platform import Platform
from hellig.engine.service.inbox import PlatformInbox
from hellig.engine.service.intake import Receiver
from hellig.engine.workers.services import Services
from hellig.store import queries, tables


def _forward_attribute(name: str) -> Any:
    return property(
        lambda inbox: getattr(inbox.parent, name),
        lambda inbox, value: setattr(inbox.parent, name, value),
    )


class InstallationInbox(PlatformInbox):
    """Its counters are its parent's, so that the engine never iterates over installations."""

    parent: PlatformInbox
    arriving_count = _forward_attribute("arriving_count")
    _refused_count = _forward_attribute("_refused_count")
    _recovered_count = _forward_attribute("_recovered_count")

    @override
    async def recover_refused(self) -> None:
        await self.parent.recover_refused()


class Registry:
    def __init__(
        self,
        parent: PlatformInbox,
        services: Services,
        receiver: Receiver,
        poll: Callable[[], None],
    ) -> None:
        self._parent, self._services = parent, services
        self._create_inbox: Callable[[Platform], InstallationInbox] = partial(
            InstallationInbox, services=services, receiver=receiver, poll=poll
        )
        self._prefix = f"{parent.platform.name} installation "

    def get_inbox(self, name: str) -> PlatformInbox:
        if name == self._parent.platform.name:
            return self._parent
        inbox = self._create_inbox(self._services.platforms[name])
        inbox.parent = self._parent
        return inbox

    async def load_record(self, id: str) -> bytes | None:
        return await self._parent.load_state(f"installation {id}")

    async def list_records(self, limit: int | None = None) -> dict[str, bytes]:
        read = partial(queries.read_adapter_states, prefix=self._prefix, limit=limit)
        rows = await self._services.store.read(read)
        return {name.removeprefix(self._prefix): bytes(value) for name, value in rows}

    async def replace_record(self, id: str, expected: bytes | None, record: bytes | None) -> bool:
        key = self._prefix + id

        def replace_row(batch: Batch) -> bool:
            rows = batch.unit.get_rows(tables.ADAPTER_STATE)
            if (bytes(row[0]) if (row := rows.get(key)) else None) != expected:
                return False
            rows.put((key,), None if record is None else (record,))
            return True

        return await self._services.dispatcher.submit(key, replace_row)

    async def acquire_lock(self, name: str, timeout: float) -> bool:
        key = self._prefix + name

        def insert_key(batch: Batch) -> bool:
            if is_free := not batch.unit.get_key(key, "lock"):
                batch.unit.put_key(key, "lock", timeout)
            return is_free

        return await self._services.dispatcher.submit(key, insert_key)

    async def release_lock(self, name: str) -> None:
        key = self._prefix + name
        await self._services.dispatcher.submit(
            key, lambda batch: batch.unit.get_rows(tables.IDEMPOTENCY_KEYS).put((key, "lock"), None)
        )
