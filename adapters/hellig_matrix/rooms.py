"""Room state, and the DM room of each person."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from hellig.chat import Address, Unreachable
from hellig_matrix.client import Client, Json, NotFoundError, build_path

MEGOLM = "m.megolm.v1.aes-sha2"


class Room:
    def __init__(self, state: Iterable[Json]) -> None:
        self.members: dict[str, Json] = {}  # Includes those who have left.
        self.settings: dict[str, Json] = {}  # By event type.
        self._has_direct_flag = False
        self.update_state(state)

    def update_state(self, events: Iterable[Json]) -> None:
        for event in events:
            if event["type"] == "m.room.member" and "state_key" in event:
                self.members[event["state_key"]] = event["content"]
                invitation = event.get("unsigned", {}).get("prev_content", event["content"])
                self._has_direct_flag |= invitation.get("is_direct") is True
            elif event.get("state_key") == "":
                self.settings[event["type"]] = event["content"]

    @property
    def name(self) -> str:
        return str(self.settings.get("m.room.name", {}).get("name") or "")

    @property
    def is_direct(self) -> bool:
        """Former members count, so that a group never turns into a DM as people leave."""
        return len(self.members) == 2 and (self._has_direct_flag or not self.name)

    def get_display_name(self, user_id: str) -> str:
        return str(self.members.get(user_id, {}).get("displayname") or "")

    def get_readers(self) -> list[str]:
        """Return the users who may read what is posted now."""
        visibility = self.settings.get("m.room.history_visibility", {}).get("history_visibility")
        memberships = ("join",) if visibility == "joined" else ("join", "invite")
        return [user for user, m in self.members.items() if m.get("membership") in memberships]


class Directory:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._direct_lock = asyncio.Lock()

    async def fetch_room(self, room_id: str) -> Room:
        return Room(await self._client.request("GET", build_path("rooms", room_id, "state")))

    async def locate(self, chat: str) -> Address:
        if chat.startswith("@"):
            async with self._direct_lock:
                return Address(
                    await self._find_dm(chat) or await self._create_dm(chat), direct=True
                )
        if chat.startswith("#"):
            if not (entry := await self._client.get_optional("directory", "room", chat)):
                raise Unreachable(f"no room has the alias {chat}")
            chat = entry["room_id"]
        return Address(chat, direct=(await self.fetch_room(chat)).is_direct)

    async def record_dm(self, user_id: str, room_id: str) -> None:
        async with self._direct_lock:
            await self._save_dm(user_id, room_id)

    async def _find_dm(self, user_id: str) -> str | None:
        room_ids: list[str] = (await self._load_dms()).get(user_id, [])
        for room_id in reversed(room_ids):
            with suppress(Unreachable):
                room = await self.fetch_room(room_id)
                memberships = {member.get("membership") for member in room.members.values()}
                if room.is_direct and user_id in room.members and memberships <= {"join", "invite"}:
                    return room_id
        return None

    async def _create_dm(self, user_id: str) -> str:
        # The homeserver would accept an invitation for a user who does not exist.
        try:
            await self._client.request("GET", build_path("profile", user_id, "displayname"))
        except NotFoundError:
            raise Unreachable(f"there is no user {user_id}") from None
        except Unreachable:
            pass  # Profiles may be private.
        encryption = {"type": "m.room.encryption", "content": {"algorithm": MEGOLM}}
        options = {"preset": "trusted_private_chat", "is_direct": True, "invite": [user_id]}
        body = options | {"initial_state": [encryption]}
        room_id: str = (await self._client.request("POST", build_path("createRoom"), body))[
            "room_id"
        ]
        await self._save_dm(user_id, room_id)
        return room_id

    async def _load_dms(self) -> Json:
        path = ("user", self._client.user_id, "account_data", "m.direct")
        return await self._client.get_optional(*path) or {}

    async def _save_dm(self, user_id: str, room_id: str) -> None:
        dms = await self._load_dms()
        if room_id not in dms.setdefault(user_id, []):
            dms[user_id].append(room_id)
            path = build_path("user", self._client.user_id, "account_data", "m.direct")
            await self._client.request("PUT", path, dms)
