"""Spaces posts out to the platform's limits. Slots are stored, so they bind every replica."""

from hellig.chat import Rate
from hellig.engine.platform import Platform
from hellig.engine.threads.context import ThreadContext
from hellig.store import tables


def get_hold(context: ThreadContext) -> float:
    """Return when the last Retry-After of this chat or its platform ends."""
    if not context.batch.unit.has_holds:
        return 0
    rows, chat = context.batch.unit.get_rows(tables.RATE_LIMITS), context.current_chat
    holds = rows.get(f"hold {chat}"), rows.get(f"hold {chat.partition(':')[0]}")
    return max((hold[0] for hold in holds if hold), default=0)


def add_hold(context: ThreadContext, seconds: float, is_everywhere: bool = False) -> None:
    rows, chat = context.batch.unit.get_rows(tables.RATE_LIMITS), context.current_chat
    name = f"hold {chat.partition(':')[0] if is_everywhere else chat}"
    context.batch.unit.has_holds = True
    rows.put((name,), (max(context.now + seconds, (rows.get(name) or (0,))[0]),))


def list_names(platform: Platform, key: str, chat: str) -> list[str]:
    """Return the rows that a send may read before it takes the platform's lock."""
    slots = _name_slots(platform.chat_rates, key, chat)
    return [f"hold {chat}", f"hold {platform.name}", *slots]


def _name_slots(rates: list[Rate], key: str, chat: str) -> dict[str, Rate]:
    return {f"slot {key if r.per == 'thread' else chat} {r.interval}": r for r in rates}


def reserve_chat_slot(context: ThreadContext, horizon: float = float("inf")) -> float:
    assert context.platform
    is_direct = context.thread.address.direct
    rates = [rate for rate in context.platform.chat_rates if rate.per != "group" or not is_direct]
    return _reserve_slot(context, _name_slots(rates, context.key, context.current_chat), horizon)


def reserve_platform_slot(context: ThreadContext, horizon: float) -> float:
    assert context.platform
    name, rates = context.platform.name, context.platform.platform_rates
    if rates:
        context.batch.unit.lock(f"rate {name}", wait=True)
    return _reserve_slot(context, {f"slot {name} {rate.interval}": rate for rate in rates}, horizon)


def _reserve_slot(context: ThreadContext, rates: dict[str, Rate], horizon: float) -> float:
    """Return the earliest time that every rate allows, and take it if it is within `horizon`.

    This is the generic cell rate algorithm.
    """
    slot = now = context.now
    if not rates:
        return now
    rows = context.batch.unit.get_rows(tables.RATE_LIMITS)
    empty_at = {name: (rows.get(name) or (0,))[0] for name in rates}
    for name, rate in rates.items():
        slot = max(slot, empty_at[name] - (rate.burst - 1) * rate.interval)
    if slot <= now + horizon:
        for name, rate in rates.items():
            rows.put((name,), (max(empty_at[name], slot) + rate.interval,))
    return slot
