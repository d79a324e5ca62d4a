"""The adapter as the engine sees it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

from hellig.chat import (
    Address,
    Attachment,
    Click,
    ConfigError,
    Finding,
    Form,
    Inbox,
    Limits,
    Message,
    Needs,
    Post,
    Rate,
    Sent,
    Unreachable,
)
from hellig_discord.attachments import download_attachment
from hellig_discord.commands import register_commands
from hellig_discord.directory import Directory, get_display_name
from hellig_discord.dispatcher import EventDispatcher
from hellig_discord.errors import Rejected, TokenRejected
from hellig_discord.gateway import Gateway
from hellig_discord.groups import RoleReader
from hellig_discord.history import HistoryReader
from hellig_discord.identify import IdentifyLimiter
from hellig_discord.incoming import MessageParser
from hellig_discord.interactions import Interactions
from hellig_discord.modals import FORM_LIMITS
from hellig_discord.outgoing import PostSender
from hellig_discord.render import CAPACITY
from hellig_discord.rest import Rest
from hellig_discord.settings import REJECTED_TOKEN, Settings
from hellig_discord.setup import build_guide, diagnose_setup
from hellig_discord.shard import Shard
from hellig_discord.tasks import BackgroundTasks, run_concurrently


class DiscordAdapter:
    name = "discord"
    limits = Limits(
        capacity=CAPACITY,
        backlog_seconds=5,
        rates=(Rate("thread", 1.0, burst=5), Rate("platform", 1 / 40, burst=10)),
        buttons=25,
        exactly_once=True,
        loose_needs_address=False,
        typing_interval=8.0,
        history_interval=0.2,
    )
    form_limits = FORM_LIMITS

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = Settings(settings)
        self._rest = Rest(self._settings)
        self._limiter = IdentifyLimiter(self._settings, self._rest)
        self._directory = Directory(self._rest)
        self._parser = MessageParser(self._rest, self._directory)
        self._history = HistoryReader(self._rest, self._directory, self._parser)
        self._sender = PostSender(self._rest, self._directory)
        self._interactions = Interactions(self._rest, self._directory)
        self._roles = RoleReader(self._rest, self._directory)
        self._tasks = BackgroundTasks()
        self._shards: list[Shard] = []
        self._identity = ""

    async def open(self) -> None:
        try:
            user = await self._rest.request("GET", "/users/@me")
        except TokenRejected:
            raise ConfigError(REJECTED_TOKEN) from None
        self._directory.bot_id = str(user["id"])
        self._identity = f"{user.get('username')} (discord:{user['id']})"

    async def listen(self, inbox: Inbox) -> None:
        try:
            await self._limiter.fetch_limits()
        except TokenRejected:
            raise ConfigError(REJECTED_TOKEN) from None
        shard_ids = range(self._limiter.shard_count)
        if len(self._shards) != len(shard_ids):
            self._shards = [self._create_shard(shard_id) for shard_id in shard_ids]

        async def run_shard(shard_id: int) -> None:
            if shard_id == 0:
                action = "register slash commands (typed ones still work)"
                self._tasks.start(action, register_commands(self._rest, inbox))
            await self._shards[shard_id].run(inbox, self._identity)

        await run_concurrently(
            *(inbox.exclusively(f"shard-{id}", partial(run_shard, id)) for id in shard_ids)
        )

    def _create_shard(self, shard_id: int) -> Shard:
        rest, directory = self._rest, self._directory
        gateway = Gateway(shard_id, self._settings, self._limiter, rest, directory)
        dispatcher = EventDispatcher(directory, self._parser, self._interactions, self._tasks)
        return Shard(gateway, dispatcher, rest, directory)

    async def close(self) -> None:
        await self._tasks.close()
        await self._rest.close()

    async def send(self, to: Address, post: Post) -> Sent:
        return await self._sender.send(to, post)

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        await self._sender.edit(to, sent, post)

    async def open_form(self, click: Click, form: Form) -> None:
        await self._interactions.open_modal(click.trigger, form)

    async def draft(self, to: Address, post: Post) -> str:
        return await self._sender.draft(to, post)

    async def show_typing(self, to: Address) -> None:
        await self._sender.show_typing(to)

    def history(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        return self._history.read_conversation(to, after)

    def read_mentions(self, chat: str, after: int) -> AsyncIterator[Sequence[Message]]:
        return self._history.read_mentions(chat, after)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await download_attachment(self._rest, attachment, max_bytes)

    async def locate(self, chat: str) -> Address:
        id = _parse_id(chat)
        try:
            return (await self._directory.get_channel(id)).address
        except Rejected as channel_error:
            try:
                dm = await self._rest.request("POST", "/users/@me/channels", {"recipient_id": id})
            except Rejected:
                raise channel_error from None
        return self._directory.add_channel(dm).address

    async def person_name(self, person: str) -> str:
        return get_display_name(await self._rest.get(f"/users/{_parse_id(person)}"))

    async def chat_name(self, chat: str) -> str:
        return (await self._directory.get_channel(_parse_id(chat))).name

    async def list_members(self, group: str) -> Sequence[str]:
        return await self._roles.list_members(group)

    async def filter_members(self, group: str, people: Sequence[str]) -> Sequence[str]:
        return await self._roles.filter_members(group, people)

    @staticmethod
    def guide(needs: Needs, settings: Mapping[str, str]) -> str:
        return build_guide(needs, settings)

    async def diagnose(self, needs: Needs) -> list[Finding]:
        try:
            return await diagnose_setup(self._rest)
        finally:
            await self._rest.close()


def _parse_id(name: str) -> str:
    if not (id := name.removeprefix("discord:")).isdecimal():
        raise Unreachable(f"{name!r} is not a Discord id, which is a number")
    return id
