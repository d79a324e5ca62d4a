"""An app's roles, as a test changes them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hellig.engine.access import Roles, is_group, list_entries, list_groups


class RoleOverlay(Mapping[str, Sequence[Any]]):
    """A live view of `app_roles`, which it never modifies. A redeploy replaces that attribute.

    No platform is asked about groups, so they are empty. Role functions are called as usual.
    """

    def __init__(self, app_roles: Roles, replaced_roles: Roles) -> None:
        self.app_roles, self._replaced_roles = app_roles, replaced_roles
        self._added_members: dict[str, list[str]] = {}

    def add_member(self, role: str, person_id: str) -> None:
        if person_id not in (added := self._added_members.setdefault(role, [])):
            added.append(person_id)

    def list_person_ids(self) -> list[str]:
        """Return the ids in all roles, including each id of a person who has several."""
        members = (
            member for members in self.values() for member in members if not callable(member)
        )
        return [id for member in members for id in ([member] if type(member) is str else member)]

    def list_groups(self) -> list[str]:
        return list_groups({**self.app_roles, **self._replaced_roles})

    def __getitem__(self, role: str) -> Sequence[Any]:
        members = self._replaced_roles.get(role, self.app_roles.get(role))
        if members is None and role not in self._added_members:
            raise KeyError(role)
        entries = [entry for entry in list_entries(members or ()) if not is_group(entry)]
        return entries + [id for id in self._added_members.get(role, ()) if id not in entries]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.app_roles, *self._replaced_roles, *self._added_members]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
