"""Holds back the events that depend on a dynamic role, until a look-up made for them returns.

A result is valid only in the batch that records it, so an event that has waited is checked again.
"""

from collections.abc import Iterable, Sequence

from hellig.engine.roles import RoleLookup
from hellig.engine.threads.context import ThreadContext
from hellig.engine.threads.eligibility import find_original, get_role
from hellig.locales import define_message
from hellig.state.threads import InboxItem, Thread, Wait

LOOKUP_FAILED = define_message(
    "I could not check your roles, so I did not act on that. Please try again."
)


def list_question_roles(context: ThreadContext, waits: Iterable[Wait]) -> list[str]:
    roles = (get_role(wait) for wait in waits if not wait.is_remote)
    return [role for role in roles if role in context.batch.app.access.dynamic_roles]


def hold_item(context: ThreadContext, item: InboxItem, roles: list[str]) -> bool:
    """Return True, and mark `item` for a look-up, unless this batch has `roles` for it."""
    lookup = context.lookup
    is_covered = lookup and item.event_id in lookup.event_ids and set(roles) <= set(lookup.results)
    item.awaited_roles = [] if is_covered else list(dict.fromkeys(roles))
    return bool(item.awaited_roles)


def add_event(
    lookup: RoleLookup, context: ThreadContext, sender: str, roles: Sequence[str], waits: list[Wait]
) -> None:
    """Extend `lookup` to all that the sender's answer to any of `waits` depends on."""
    aliases = context.batch.app.access.get_aliases()

    def add_role(role: str, people: list[str]) -> None:
        lookup.add_role(role, (id for person in people for id in aliases.get(person, (person,))))

    for role in roles:
        add_role(role, [sender])
    for wait in waits:
        if (role := get_role(wait)) in roles and (found := find_original(context, wait)):
            if wait.each:
                lookup.add_role(role, None)
            else:  # Earlier votes count only while their authors are members.
                add_role(role, list(found[1].answers))


def has_held_events(thread: Thread) -> bool:
    return any(item.is_held for item in thread.inbox) or any(w.awaits_members for w in thread.waits)


def start_lookup(context: ThreadContext) -> None:
    """Start one look-up for all that this thread holds back, unless one is in progress."""
    thread, lookup = context.thread, RoleLookup(context.key)
    if context.key in context.batch.app.access.resolving_threads:
        return
    for item in thread.inbox:
        if item.is_held and (event := item.message or item.click):
            lookup.event_ids.add(item.event_id)
            add_event(lookup, context, event.sender, item.awaited_roles, thread.waits)
            if item.awaits_admission:
                lookup.unadmitted.add(event.sender)
    for wait in thread.waits:
        if wait.awaits_members:
            lookup.event_ids.add(wait.id)
            lookup.add_role(get_role(wait), None)
    if lookup.event_ids:
        context.batch.add_work(context.key, lookup)


def apply_lookup(context: ThreadContext, lookup: RoleLookup) -> None:
    """Make `lookup` this batch's result for the thread, and update its questions' members."""
    context.lookup = lookup
    for wait in context.thread.waits:
        members = lookup.results.get(get_role(wait))
        if members and not members.error and (found := find_original(context, wait)):
            original = found[1]
            if members.tested is None and not members.unlisted_groups:
                original.members = list(members.identities)
            else:  # Of a partial result, only the tested people are known not to be members.
                tested = set(members.tested or ())
                kept = [ids for ids in original.members or () if tested.isdisjoint(ids)]
                original.members = list(dict.fromkeys([*kept, *members.identities]))
        if wait.id in lookup.event_ids:
            wait.awaits_members = False


def await_members(context: ThreadContext, wait: Wait) -> bool:
    """Return True, and mark `wait` for a look-up, unless this batch has listed its role."""
    if get_role(wait) in context.batch.app.access.dynamic_roles:
        wait.awaits_members = not (context.lookup and wait.id in context.lookup.event_ids)
        return wait.awaits_members
    return False
