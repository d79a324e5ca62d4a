"""The playground's people and their roles."""

import itertools
import re

from hellig.engine.access import ADMIN
from hellig.flows.context import CHAT_ID
from hellig.testing.roles import RoleOverlay
from hellig.testing.transcript import BOT

_NAMES = ("Ada", "Bob", "Cleo", "Dev", "Eve", "Finn", "Gita", "Hugo", "Ines", "Jun")
_MAX_NAME_LENGTH = 40
# The ids that the platforms give to people only.
_PERSON_ID = re.compile(r"slack:[UW][A-Z0-9]+|telegram:[0-9]+|matrix:@.+")


class People:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # By person id.
        self.roles = RoleOverlay({}, {})
        self.default_platform = "slack"

    def add_defaults(self) -> None:
        """Add a requester, and a member of each role. Bob joins the roles that have none."""
        self.add_person("Ada")
        for role in self.roles:
            for id in self._list_member_ids(role)[:1]:
                self.ensure_person(id)
        empty_roles = [role for role in self.roles if not self.roles[role]]
        if empty_roles or len(self.names) == 1:
            id = self.add_person(self._generate_name())
            for role in empty_roles:
                self.grant_role(id, role)

    def _generate_name(self) -> str:
        names = itertools.chain(_NAMES, (f"Person {number}" for number in itertools.count(1)))
        return next(name for name in names if name not in self.names.values())

    def is_person(self, id: str) -> bool:
        is_known = id in self.names or id in self.roles.list_person_ids()
        return is_known or bool(_PERSON_ID.fullmatch(id))

    def ensure_person(self, id: str) -> None:
        if id not in self.names:
            self.names[id] = self._generate_name()

    def add_person(self, name: str, id: str = "") -> str:
        """Return the new person's id, or raise `ValueError`."""
        if not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()) or name == BOT:
            raise ValueError(f"A name has 1 to {_MAX_NAME_LENGTH} characters, and is not {BOT}.")
        id = id or self.get_default_id(name)
        if not (CHAT_ID.fullmatch(id) and id.isprintable()):
            raise ValueError(f"{id!r} is not a person id, such as slack:U123 or telegram:789.")
        if id in self.names or name in self.names.values():
            raise ValueError(
                f"{self.names.get(id, name)} is already here. Choose another name or id."
            )
        self.names[id] = name
        return id

    def get_default_id(self, name: str) -> str:
        return f"{self.default_platform}:{re.sub(r'[\s|]+', '-', name.lower())}"

    def list_role_names(self) -> list[str]:
        return list(dict.fromkeys([*self.roles, ADMIN]))

    def require_role(self, role: str) -> None:
        if role not in (names := self.list_role_names()):
            raise ValueError(f"The app has no role {role!r}. Its roles are: {', '.join(names)}.")

    def grant_role(self, id: str, role: str) -> None:
        self.require_role(role)
        self.roles.add_member(role, id)

    def get_roles(self, id: str) -> list[str]:
        return [role for role in self.roles if id in self._list_member_ids(role)]

    def _list_member_ids(self, role: str) -> list[str]:
        """Leave out what a role function would return."""
        members = (member for member in self.roles[role] if not callable(member))
        return [
            id for member in members for id in ([member] if isinstance(member, str) else member)
        ]

    def get_direct_roles(self, id: str) -> list[str]:
        """Return the roles that list `id` by itself, and not in a tuple of one person's ids."""
        return [role for role, members in self.roles.items() if id in members]
