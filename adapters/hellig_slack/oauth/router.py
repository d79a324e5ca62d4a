"""Passes each payload to the installation that it was delivered for."""

from collections.abc import Awaitable, Callable
from typing import override

from hellig_slack.api import Json
from hellig_slack.dispatcher import Acknowledge, Dispatcher

REVOCATION_EVENTS = ("app_uninstalled", "tokens_revoked")


def get_installation_id(payload: Json) -> str:
    """Return the id of the workspace or organization whose installation `payload` is for.

    In a shared channel, an event's own `team_id` may be the sender's.
    """
    source = (payload.get("authorizations") or [payload])[0]
    if source.get("is_enterprise_install") in (True, "true"):
        return source.get("enterprise_id") or (source.get("enterprise") or {}).get("id") or ""
    return (
        (payload.get("view") or {}).get("app_installed_team_id")
        or source.get("team_id")
        or (source.get("team") or {}).get("id")
        or source.get("enterprise_id")
        or ""
    )


class Router(Dispatcher):
    def __init__(
        self,
        find_dispatcher: Callable[[str], Awaitable[Dispatcher | None]],
        uninstall: Callable[[str, Json], Awaitable[None]],
    ) -> None:
        self._find_dispatcher, self._uninstall = find_dispatcher, uninstall

    @override
    def is_relevant(self, payload: Json) -> bool:
        return bool(get_installation_id(payload))

    @override
    async def dispatch(self, payload: Json, acknowledge: Acknowledge) -> None:
        id, event = get_installation_id(payload), payload.get("event") or {}
        if event.get("type") in REVOCATION_EVENTS:
            await self._uninstall(id, payload)
            await acknowledge()
            return
        # Slack delivers a shared channel's event for only one of the installations that see it.
        sender_team = event.get("user_team") or event.get("team") or id
        if sender_team != id and payload.get("is_ext_shared_channel") and _is_reply(event):
            await self._forward_payload(sender_team, payload, _skip_acknowledgement)
        await self._forward_payload(id, payload, acknowledge)

    async def _forward_payload(self, id: str, payload: Json, acknowledge: Acknowledge) -> None:
        if (dispatcher := await self._find_dispatcher(id)) and dispatcher.is_relevant(payload):
            await dispatcher.dispatch(payload, acknowledge)
        else:
            await acknowledge()


def _is_reply(event: Json) -> bool:
    return event.get("type") == "message" and "thread_ts" in event


async def _skip_acknowledgement(body: Json | None = None) -> None:
    pass
