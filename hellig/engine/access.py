"""Who may use the bot, and how often."""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence

from cachetools import LRUCache

from hellig.chat import Click, Message
from hellig.engine import limits
from hellig.errors import ConfigError
from hellig.flows.context import CHAT_ID, normalize_id
from hellig.flows.flow import NOBODY, Flow
from hellig.values import Person

ADMIN = "admin"

type Identity = tuple[str, ...]
"""One person's ids."""

type Members = Iterable[str | Identity | Person] | None
type RoleFunction = Callable[[], Members | Awaitable[Members]]
type Entry = str | Identity | RoleFunction
type Roles = Mapping[str, Sequence[Entry] | RoleFunction]

_GROUP = re.compile(r"[a-z][a-z0-9_]*(?:@\w+)?:(?:group|role|admins):")


def is_group(entry: object) -> bool:
    """Return whether `entry` is one that a platform resolves, such as `slack:group:S123`."""
    return isinstance(entry, str) and bool(_GROUP.match(entry))


def is_member_entry(entry: object) -> bool:
    """Return whether `entry` is a person id, a tuple of person ids, or a group."""
    if isinstance(entry, tuple):
        return all(isinstance(id, str) and is_member_entry(id) and not is_group(id) for id in entry)
    return isinstance(entry, str) and bool(CHAT_ID.fullmatch(entry)) and not entry.endswith(":")


def list_entries(role: Sequence[Entry] | RoleFunction) -> Sequence[Entry]:
    return [role] if callable(role) else role


def list_groups(roles: Roles) -> list[str]:
    entries = (entry for role in roles.values() for entry in list_entries(role))
    return list(dict.fromkeys(str(entry) for entry in entries if is_group(entry)))


def validate_roles(roles: Roles) -> None:
    for name, role in roles.items():
        is_list = isinstance(role, Collection) and not isinstance(role, str)
        entries = list_entries(role) if is_list or callable(role) else [None]
        if not all(callable(entry) or is_member_entry(entry) for entry in entries):
            raise ConfigError(
                f"The role {name} must be a list of person ids, such as "
                '["slack:U123", "discord:456", "telegram:789"]. /whoami shows a person theirs. '
                'It may also hold groups such as "slack:group:S123", or be a function.'
            )
        for function in filter(callable, entries):
            _require_no_arguments(name, function)


def _require_no_arguments(role: str, function: Callable[..., object]) -> None:
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        message = f"The function of the role {role} is called with no arguments: {error}."
        raise ConfigError(message) from None
    except ValueError:  # A built-in may have no signature.
        pass


def read_allow_list(setting: str) -> frozenset[str]:
    """Read `HELLIG_ALLOW`: ids or `*`, separated by commas."""
    entries = set()
    for typed in re.sub(r":\s+", ":", setting).replace(",", " ").split():
        entry = normalize_id(typed)
        if entry != "*" and not CHAT_ID.fullmatch(entry):
            raise ConfigError(
                f"HELLIG_ALLOW has {typed!r}, which names no platform. Write ids such as "
                "slack:U123, discord:456 or telegram:789, separated by commas, or * for everyone."
            )
        entries.add(entry)
    return frozenset(entries)


class Access:
    """Knows static members only. Its `resolved` parameters take the roles that a look-up found."""

    def __init__(self, allowed: frozenset[str], roles: Roles) -> None:
        self.allowed = allowed
        self.roles = roles  # Read afresh each time, so that the app may change it while serving.
        self.dynamic_roles = [
            role
            for role in roles
            if any(callable(entry) or is_group(entry) for entry in self.get_entries(role))
        ]
        self.resolving_threads: set[str] = set()  # Keys with a look-up in this process.
        self._message_counts = LRUCache[str, tuple[int, int]](100_000)

    def get_entries(self, role: str) -> Sequence[Entry]:
        return list_entries(self.roles.get(role, ()))

    def get_identities(self, role: str) -> list[Identity]:
        entries = self.get_entries(role)
        if role in self.dynamic_roles:
            entries = [entry for entry in entries if not is_group(entry)]
        return [(who,) if isinstance(who, str) else who for who in entries if not callable(who)]

    def get_members(self, role: str) -> list[str]:
        return [id for identity in self.get_identities(role) for id in identity]

    def get_aliases(self, resolved: Iterable[Identity] = ()) -> dict[str, Identity]:
        """Return all the ids of each person whom any role lists on several platforms."""
        aliases: dict[str, Identity] = {}
        for people in (*map(self.get_entries, self.roles), resolved):
            for ids in (who for who in people if isinstance(who, tuple) and len(who) > 1):
                merged = tuple(dict.fromkeys(id for own in ids for id in aliases.get(own, (own,))))
                aliases |= dict.fromkeys(merged, merged)
        return aliases

    def has_role(self, person: str, role: str, resolved: Collection[str] = ()) -> bool:
        return role in resolved or person in self.get_members(role)

    def get_roles(self, person: str, resolved: Collection[str] = ()) -> list[str]:
        return [role for role in self.roles if self.has_role(person, role, resolved)]

    def may_start(self, person: str, flow: Flow, resolved: Collection[str] = ()) -> bool:
        return not flow.allow or (
            flow.allow != NOBODY and self.has_role(person, flow.allow, resolved)
        )

    def may_have_members(self, role: str, platform: str) -> bool:
        prefix, entries = (f"{platform}:", f"{platform}@"), self.get_entries(role)
        ids = (*self.get_members(role), *(str(entry) for entry in entries if is_group(entry)))
        return any(map(callable, entries)) or any(id.startswith(prefix) for id in ids)

    def admits(self, event: Message | Click, *chats: str) -> bool:
        if "*" in self.allowed or not self.allowed.isdisjoint((event.sender, event.server, *chats)):
            return True
        return (event.member and not self.allowed) or bool(self.get_roles(event.sender))

    def admits_nobody(self, platform: str, has_members: bool) -> bool:
        if "*" in self.allowed or (has_members and not self.allowed):
            return False
        is_listed = any(id.startswith((f"{platform}:", f"{platform}@")) for id in self.allowed)
        return not (is_listed or any(self.may_have_members(role, platform) for role in self.roles))

    def count_message(self, person: str, sent_at: float) -> int:
        """Count a message; return how far past the limit it is, with earlier minutes' excess."""
        minute = int(sent_at // limits.MINUTE)
        last_minute, count = self._message_counts.get(person) or (minute, 0)
        count = max(count - max(minute - last_minute, 0) * limits.MESSAGES_PER_MINUTE, 0) + 1
        most = limits.MESSAGES_PER_MINUTE + limits.QUEUED_MESSAGES + 2  # Later ones are dropped.
        self._message_counts[person] = max(minute, last_minute), min(count, most - 1)
        return max(count - limits.MESSAGES_PER_MINUTE, 0)
