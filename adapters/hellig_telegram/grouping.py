"""Groups the updates of one message: an album, or a text that the client split."""

from msgspec import Struct

from hellig.chat.markdown import units
from hellig_telegram.api import Json
from hellig_telegram.parsing import COMMAND

DEBOUNCE_SECONDS = 1.0
MIN_SPLIT_UNITS = 3500  # Clients split at a break shortly before Telegram's 4,096.


class PartGroup(Struct):
    updates: list[Json]
    due_at: float


class PartBuffer(Struct):
    """Buffers the first parts of a message until the rest has had time to arrive."""

    groups: dict[str, PartGroup] = {}
    """By chat and sender, oldest first."""

    def should_buffer(self, update: Json) -> bool:
        """Return whether `update` may have a continuation, or its sender has buffered parts."""
        try:
            if _may_continue(update.get("message") or {}):
                return bool(_get_sender_key(update))
            return bool(self.groups) and _get_sender_key(update) in self.groups
        except LookupError, TypeError, AttributeError:
            return False  # The parser reports it.

    def add_update(self, update: Json, now: float) -> list[list[Json]]:
        """Return the messages that `update` completes, each as its updates."""
        if not self.should_buffer(update):
            return [[update]]
        key, message = _get_sender_key(update), update.get("message") or {}
        completed = []
        if key in self.groups and not _continues(self.groups[key].updates[-1]["message"], message):
            completed.append(self.groups.pop(key).updates)
        group = self.groups.setdefault(key, PartGroup([], now))
        group.updates.append(update)
        group.due_at = now + DEBOUNCE_SECONDS
        if not _may_continue(message):
            completed.append(self.groups.pop(key).updates)
        return completed

    def pop_due(self, now: float, not_before: float = float("-inf")) -> list[list[Json]]:
        """Remove and return the groups whose `due_at` is between `not_before` and `now`."""
        keys = [key for key, group in self.groups.items() if not_before <= group.due_at <= now]
        return [self.groups.pop(key).updates for key in keys]

    def pop_oldest(self) -> list[Json]:
        return self.groups.pop(next(iter(self.groups))).updates


def _get_sender_key(update: Json) -> str:
    event = update.get("message") or update["callback_query"]
    return f"{event.get('message', event)['chat']['id']} {event['from']['id']}"


def _may_continue(message: Json) -> bool:
    if "media_group_id" in message:
        return True
    text = message.get("text", "")
    return 2 * len(text) >= MIN_SPLIT_UNITS and units(text) >= MIN_SPLIT_UNITS


def _continues(previous: Json, message: Json) -> bool:
    if "media_group_id" in previous:
        return bool(message.get("media_group_id") == previous["media_group_id"])
    match previous, message:
        case {"date": int(previous_date)}, {"text": str(text), "date": int(date)}:
            return (
                not COMMAND.match(text)
                and date - previous_date <= DEBOUNCE_SECONDS
                and _get_topic(message) == _get_topic(previous)
            )
    return False


def _get_topic(message: Json) -> int | None:
    return message.get("message_thread_id") if message.get("is_topic_message") else None
