"""Resolves dynamic roles: calls their functions, and asks the platforms about their groups."""

import asyncio
import inspect
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

lazy import anyio.to_thread

from hellig.chat import UnlistableGroupError
from hellig.engine import limits
from hellig.engine.access import Access, Identity, RoleFunction, is_group, is_member_entry
from hellig.engine.observer import log
from hellig.engine.platform import Platforms, crosses_installations
from hellig.errors import RunError
from hellig.locales import translate
from hellig.state.threads import RoleMembers
from hellig.values import Person


@dataclass(slots=True)
class RoleLookup:
    """The roles that some events need. It is idempotent, so it needs no fence."""

    key: str  # The events' thread.
    roles: dict[str, set[str] | None] = field(default_factory=dict)  # Whom to test; None: list.
    unadmitted: set[str] = field(default_factory=set)  # Senders whom any one role would admit.
    event_ids: set[str] = field(default_factory=set)
    results: dict[str, RoleMembers] = field(default_factory=dict)
    is_complete: bool = False

    def add_role(self, role: str, people: Iterable[str] | None) -> None:
        tested = self.roles.get(role, set())
        self.roles[role] = None if people is None or tested is None else tested.union(people)

    def covers(self, role: str, people: set[str] | None) -> bool:
        if not (members := self.results.get(role)):
            return False
        return members.tested is None or (people is not None and people <= set(members.tested))

    def has_member(self, role: str, person: str) -> bool:
        members = self.results.get(role)
        return bool(members and members.includes(person))

    def get_roles(self, person: str) -> list[str]:
        return [role for role in self.results if self.has_member(role, person)]

    def has_failed(self, roles: Iterable[str]) -> bool:
        return any(role not in self.results or self.results[role].error for role in roles)


async def complete_lookup(access: Access, platforms: Platforms, lookup: RoleLookup) -> None:
    """Fill in `lookup.results`. Admission does not wait for more roles once one admits."""
    required = set(lookup.roles)
    for role in access.dynamic_roles if lookup.unadmitted else ():
        lookup.add_role(role, lookup.unadmitted)

    async def resolve(role: str) -> None:
        lookup.results[role] = await resolve_role(
            access, platforms, role, lookup.roles[role], origin=lookup.key
        )

    pending = {asyncio.create_task(resolve(role)) for role in lookup.roles}
    try:
        while pending and not (
            required <= lookup.results.keys() and all(map(lookup.get_roles, lookup.unadmitted))
        ):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        lookup.is_complete = True
    finally:
        for task in pending:
            task.cancel()


async def resolve_role(
    access: Access,
    platforms: Platforms,
    role: str,
    people: Collection[str] | None = None,
    *,
    origin: str = "",
) -> RoleMembers:
    """Return the members of `role`, in order. With `people`, groups are only tested for those.

    A failure is returned in `error`, with only the role's static members. Groups of another
    installation than `origin`'s are skipped, so that its outage or rate limit has no effect.
    """
    members = RoleMembers(tested=None if people is None else list(people))
    try:
        async with asyncio.timeout(limits.ROLE_SECONDS) as timeout:
            for entry in access.get_entries(role):
                for item in await call_function(entry) if callable(entry) else [entry]:
                    if not (is_group(item) and crosses_installations(str(item), origin)):
                        members.identities += await _expand_entry(platforms, item, members)
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        log.warning("The function of the role %s raised CancelledError.", role)
    except BaseException as error:  # Even sys.exit() in a role function must not stop the bot.
        if timeout.expired():
            log.warning("The role %s was not resolved within %g s.", role, limits.ROLE_SECONDS)
        else:
            log.warning("The role %s could not be resolved: %r", role, error, exc_info=error)
    else:
        members.identities = list(dict.fromkeys(members.identities))
        return members
    return RoleMembers(access.get_identities(role), members.tested, error=True)


def create_listing_error(role: str, members: RoleMembers) -> RunError:
    if members.error:
        return RunError(
            translate("I could not check who has the role {role}.", role=role), "See the log."
        )
    group, reason = next(iter(members.unlisted_groups.items()))
    return RunError(
        translate(
            "I cannot list the members of the role {role}: {reason}.",
            role=role,
            reason=translate(reason),
        ),
        f"It has {group}. `hellig doctor` shows the fix.",
    )


async def call_function(function: RoleFunction) -> list[Any]:
    def call() -> Any:
        result = function()
        return result if inspect.isawaitable(result) else _validate_result(function, result)

    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        result = call()
    else:  # A limiter of its own, so that a blocked function takes no other one's thread.
        limiter = anyio.CapacityLimiter(1)
        result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=limiter)
    return result if isinstance(result, list) else _validate_result(function, await result)


def _validate_result(function: RoleFunction, result: Any) -> list[Any]:
    items = [result] if isinstance(result, str | Person) else () if result is None else result
    entries = [item.id if isinstance(item, Person) else item for item in items]
    for entry in entries:
        if not is_member_entry(entry):
            raise ValueError(
                f"{getattr(function, '__name__', function)} returned {entry!r}, which is not a "
                "person id such as slack:U123."
            )
    return entries


async def _expand_entry(
    platforms: Platforms, entry: str | Identity, members: RoleMembers
) -> list[Identity]:
    if not isinstance(entry, str):
        return [entry]
    if not is_group(entry):
        return [(entry,)]
    if not (platform := platforms.find(entry)):  # Nobody there could be asked, or answer.
        return []
    if members.tested is not None:
        people = [id for id in members.tested if id.startswith(f"{platform.name}:")]
        return list(zip(await platform.find_group_members(entry, people))) if people else []
    try:
        return list(zip(await platform.find_group_members(entry, None)))
    except UnlistableGroupError as error:
        members.unlisted_groups[entry] = str(error)
        return []
