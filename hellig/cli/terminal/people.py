"""The people whom the user can play, and their ids."""

import re
from collections.abc import Sequence
from typing import Any

from hellig.bot import Roles
from hellig.engine.access import ADMIN, Entry, is_group, list_entries
from hellig.flows.context import CHAT_ID

PLATFORM = "terminal"
YOU = f"{PLATFORM}:you"
# Discord's ids do not say whether they are a person's or a channel's.
_PERSON_ID = re.compile(r"slack:[UW]\w+|telegram:\d+")
_GROUP_SIZE = 3


def get_display_name(id: str) -> str:
    return id.removeprefix(f"{PLATFORM}:")


def _list_ids(member: Entry) -> Sequence[str]:
    return () if callable(member) else [member] if isinstance(member, str) else member


def _replace_groups(role: str, entries: Sequence[Entry]) -> list[Entry]:
    """No platform can be asked here, so groups become the people `PLATFORM:ROLE-1` and so on."""
    members = [entry for entry in entries if not is_group(entry)]
    if group := next(filter(is_group, entries), None):
        prefix = f"{str(group).partition(':')[0]}:{'-'.join(role.split())}"
        members += [f"{prefix}-{number}" for number in range(1, _GROUP_SIZE + 1)]
    return members


class People:
    """Each role's first member also has the id `terminal:ROLE`. The user is an admin too.

    A role keeps its size, so that a quorum needs as many people as in production.
    """

    def __init__(self, app_roles: Roles) -> None:
        self.role_names = list(app_roles)
        self.roles: dict[str, list[Any]] = {}
        self.ids = {YOU}
        for role, entries in app_roles.items():
            terminal_id, members = (
                f"{PLATFORM}:{role}",
                _replace_groups(role, list_entries(entries)),
            )
            first = members.pop(0) if members and not callable(members[0]) else ()
            self.roles[role] = [(terminal_id, *_list_ids(first)), *members]
            self.ids.update(id for member in self.roles[role] for id in _list_ids(member))
        self.roles.setdefault(ADMIN, []).append(YOU)

    def is_person(self, id: str) -> bool:
        return id in self.ids or bool(_PERSON_ID.fullmatch(id))

    def list_aliases(self, id: str) -> list[str]:
        """Return `terminal:ROLE` for each role whose first member is `id`."""
        first_members = (self.roles[role][0] for role in self.role_names)
        return [ids[0] for ids in first_members if id in ids[1:]]

    def resolve_name(self, name: str) -> str | None:
        """Return the id for what follows `/as`: a role, a person id, or nothing for the user."""
        if CHAT_ID.fullmatch(name):
            return name
        ids = {"": YOU, "me": YOU, "you": YOU}
        ids |= {role.lower(): f"{PLATFORM}:{role}" for role in self.role_names}
        return f"{PLATFORM}:{name}" if name in self.role_names else ids.get(name.lower())
