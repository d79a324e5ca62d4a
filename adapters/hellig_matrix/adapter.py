"""The Matrix adapter: connects the client, the sender and the sync loop."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

from hellig.chat import Address, Attachment, Finding, Inbox, Limits, Message, Needs, Rate
from hellig_matrix import setup
from hellig_matrix.client import Client
from hellig_matrix.encryption import Encryption
from hellig_matrix.incoming import Translator
from hellig_matrix.key_store import KeyStore
from hellig_matrix.render import CAPACITY, CHOICE_KEYS
from hellig_matrix.sending import Sender
from hellig_matrix.sync import Listener


class MatrixAdapter(Sender):
    name = "matrix"
    limits = Limits(
        capacity=CAPACITY,
        # Each homeserver sets its own limit, and reports it with 429.
        rates=(Rate("chat", 1.0, 3),),
        buttons=len(CHOICE_KEYS),
        pages_buttons=False,  # Reactions would outlast the page that they were made on.
        exactly_once=True,
        mentions_need_names=True,
        backlog_seconds=30,
    )
    guide = staticmethod(setup.build_guide)

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(Client(settings))

    async def open(self) -> None:
        await self._client.identify()

    async def listen(self, inbox: Inbox) -> None:
        client = self._client
        encryption = self._encryption or Encryption(client, KeyStore(client, inbox))
        await encryption.publish_keys()
        self._encryption = encryption
        create_listener = partial(Listener, client, self._directory, encryption, self, inbox)
        await inbox.exclusively("first sync", create_listener().skip_history)
        await inbox.connected(client.user_id, missed=False)  # A standby replica only sends.
        await inbox.exclusively("sync", lambda: create_listener().run())

    async def close(self) -> None:
        await self._client.close()

    async def history(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        """The sync loses nothing, but a reply may precede the record of its thread's first post."""
        if to.thread:
            room = await self._directory.fetch_room(to.chat)
            yield await Translator(self._client, self._get_encryption()).read_thread(
                to, room, after
            )

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await Translator(self._client, self._get_encryption()).download(
            attachment, max_bytes
        )

    async def locate(self, chat: str) -> Address:
        return await self._directory.locate(chat)

    async def person_name(self, person: str) -> str:
        user_id = person.removeprefix("matrix:")
        profile = await self._client.get_optional("profile", user_id, "displayname") or {}
        return str(profile.get("displayname") or user_id)

    async def chat_name(self, chat: str) -> str:
        return (await self._directory.fetch_room(chat)).name or chat

    async def diagnose(self, needs: Needs) -> list[Finding]:
        try:
            return await setup.diagnose(self._client)
        finally:
            await self._client.close()
