"""The Telegram adapter: connects the client, the sender and the source of updates."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

lazy from aiohttp import web

from hellig.chat import Finding, Inbox, Limits, Needs, Rate
from hellig_telegram import groups, polling, setup, webhook
from hellig_telegram.api import Json
from hellig_telegram.client import Client
from hellig_telegram.config import WEBHOOK_PATH, Config
from hellig_telegram.intake import Intake
from hellig_telegram.render import CAPACITY
from hellig_telegram.sending import Sender


class TelegramAdapter(Sender):
    name = "telegram"
    limits = Limits(
        capacity=CAPACITY,
        backlog_seconds=polling.BACKLOG_TIMEOUT,
        mentions_need_names=True,
        # With its burst, each stays within Telegram's 20 a minute per group and 30 a second.
        rates=(Rate("chat", 1.0, 3), Rate("group", 3.5, 3), Rate("platform", 0.04, 5)),
        buttons=24,
        draft_interval=3.5,
    )
    guide = staticmethod(setup.build_guide)

    def __init__(self, settings: Mapping[str, str] | Config) -> None:
        self._config = settings if isinstance(settings, Config) else Config.read(settings)
        self._client = Client(self._config)
        super().__init__(self._client)
        self._intake = Intake(self._client)
        self._bot_user: Json = {}
        self._webhook: webhook.Webhook | None = None
        if self._config.webhook_url:
            self._webhook = webhook.Webhook(self._client, self._config, self._intake)
            self.limits = dataclasses.replace(self.limits, backlog_seconds=webhook.BACKLOG_TIMEOUT)

    async def open(self) -> None:
        self._bot_user = await setup.fetch_bot_user(self._client)

    async def listen(self, inbox: Inbox) -> None:
        source = self._webhook or polling.Poller(self._client, self._config, self._intake)
        try:
            await source.listen(inbox, self._bot_user)
        except Exception as error:
            inbox.disconnected(str(error))
            raise

    def webhooks(
        self, inbox: Inbox
    ) -> Mapping[str, Callable[[web.Request], Awaitable[web.StreamResponse]]]:
        return {WEBHOOK_PATH: partial(self._webhook.handle_request, inbox)} if self._webhook else {}

    async def list_members(self, group: str) -> Sequence[str]:
        return await groups.list_members(self._client, group)

    async def filter_members(self, group: str, people: Sequence[str]) -> Sequence[str]:
        return [person for person in await self.list_members(group) if person in people]

    async def close(self) -> None:
        await self._intake.close()
        await self._client.close()

    async def diagnose(self, needs: Needs) -> list[Finding]:
        client = Client(self._config)
        try:
            return await setup.diagnose(client, self._config)
        finally:
            await client.close()
