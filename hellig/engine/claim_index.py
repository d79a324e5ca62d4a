"""Tells from memory that a message in a host is not Hellig's, so that it needs no transaction.

The index may say yes wrongly, never no. Its keys are digests of a chat or a thread.

- A batch that leaves a thread waiting for input appends its key to a log in the store.
- A key stays active until a transaction finds it idle, at least `LEASE_SECONDS` later. Even then,
  messages sent before that time are candidates, since they may be redeliveries.
- Replicas say no only from a read of the log that began under `MAX_STALENESS_SECONDS` ago, and a
  post waits that long after its key was appended. So no answer overtakes its question's key.
"""

import math
import time
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from cachetools import LRUCache

from hellig.chat import Address
from hellig.engine import limits
from hellig.state.threads import Thread

MAX_STALENESS_SECONDS = 0.5
LEASE_SECONDS = 120  # It exceeds `_RENEWAL_SECONDS` by the clock skew that is tolerated.
RETENTION_SECONDS = limits.DAY  # Telegram redelivers for this long.
_RENEWAL_SECONDS = 30


@lru_cache(10_000)
def compute_key(chat: str, thread: str = "") -> str:
    """The log holds no chat id, so `hellig forget` need not reach it."""
    return blake2b(f"{chat}|{thread}".encode(errors="replace"), digest_size=8).hexdigest()


def get_address_key(address: Address, is_loose: bool) -> str:
    return compute_key(address.chat, "" if address.direct or is_loose else address.thread)


def get_waiting_key(thread: Thread) -> str:
    """Return the thread's key if it is waiting for input, or else ""."""
    is_waiting = thread.waits or thread.is_listening
    return get_address_key(thread.address, thread.loose) if is_waiting else ""


class ClaimIndex:
    """Only the engine's loop changes it. Any thread may call `find_active_key`."""

    def __init__(self, platform: str) -> None:
        self.log_name = f"claims {platform}"
        self.is_shared = False
        self._lease_ends: dict[str, float] = {}
        self._idle_keys: set[str] = set()
        self._appended_at = LRUCache[str, float](100_000)  # By this replica; monotonic time.
        self._visible_at = LRUCache[str, float](100_000)  # When every replica has read the key.

    def find_active_key(self, chat: str, thread: str, sent_at: float) -> str:
        """Return the thread's key or else the chat's, if one is active for that message."""
        lease_ends = self._lease_ends
        key = compute_key(chat, thread)
        if key in lease_ends and (key not in self._idle_keys or sent_at <= lease_ends.get(key, 0)):
            return key
        return self.find_active_key(chat, "", sent_at) if thread else ""

    def activate(self, keys: Iterable[str], at: float) -> None:
        for key in keys:
            self._lease_ends[key] = max(self._lease_ends.get(key, 0), at + LEASE_SECONDS)
            self._idle_keys.discard(key)

    def is_expired(self, key: str, now: float) -> bool:
        """Return whether `key` is active only because nothing has checked it since its lease."""
        return self._lease_ends.get(key, now) < now and key not in self._idle_keys

    def deactivate(self, key: str, checked_at: float) -> None:
        if self.is_expired(key, checked_at):  # Otherwise it was activated during the check.
            self._idle_keys.add(key)

    def evict(self, keep: set[str], checked_at: float) -> None:
        """Deactivate every expired key outside `keep`, and drop those past retention."""
        for key, lease_end in list(self._lease_ends.items()):
            if key not in keep and lease_end < checked_at - RETENTION_SECONDS:
                del self._lease_ends[key]
                self._idle_keys.discard(key)
            elif key not in keep:
                self.deactivate(key, checked_at)

    def needs_append(self, key: str) -> bool:
        appended_at = self._appended_at.get(key)
        return appended_at is None or time.monotonic() - appended_at > _RENEWAL_SECONDS

    def record_append(self, keys: set[str], at: float) -> None:
        """Call it once the batch that appended `keys` has committed."""
        self.activate(keys, at)
        now = time.monotonic()
        for key in keys:
            # A renewal needs no delay while the previous lease has long to run.
            if self.is_shared and now - self._appended_at.get(key, -math.inf) > LEASE_SECONDS / 2:
                self._visible_at[key] = now + MAX_STALENESS_SECONDS
            self._appended_at[key] = now

    def get_send_delay(self, address: Address) -> float:
        """Return how long other replicas may still take an answer there for the host's message."""
        if not self.is_shared:
            return 0
        keys = compute_key(address.chat), compute_key(address.chat, address.thread)
        return max(self._visible_at.get(key, -math.inf) for key in keys) - time.monotonic()
