"""Submits an adapter's messages and clicks, and waits until they are on disk."""

import asyncio
import contextlib
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial

import msgspec

from hellig.chat import Click, FieldValue, Form, FormResult, Message
from hellig.chat.hosts import Declined
from hellig.engine.batch import Batch
from hellig.engine.dispatch.claims import DECLINED
from hellig.engine.dispatch.intake import RECHECK, Intake
from hellig.engine.observer import log
from hellig.engine.platform import Platform
from hellig.engine.roles import RoleLookup, complete_lookup
from hellig.engine.workers.services import Services
from hellig.locales import define_message, translate
from hellig.secrets import conceal, contains_secret
from hellig.state.records import clean_text, encode_record
from hellig.store import StoreError

# How often, and how long, a possible answer waits for its question's send to be recorded.
RECHECK_COUNT, _RECHECK_SECONDS = 40, 0.05

# How long a click waits for its roles. Telegram's other updates wait with it.
CLICK_LOOKUP_SECONDS = 0.5
# Platforms with modals deliver clicks concurrently, and a modal's click cannot be queued.
_MODAL_FACTOR = 3

_CREDENTIAL_NOTICE = define_message(
    "That message holds one of my credentials, so I did not use or store it. Delete "
    "it, have the credential replaced, and send the rest again."
)


def _sanitize(message: Message) -> Message:
    """Refuse a credential, and replace what cannot be encoded."""
    if contains_secret(message.text):
        return msgspec.structs.replace(
            message, text="", quote="", attachments=(), notice=_CREDENTIAL_NOTICE
        )
    if message.quote:
        message = msgspec.structs.replace(message, quote=str(conceal(message.quote)))
    try:
        encode_record(message)
    except UnicodeError:
        data = msgspec.to_builtins(message)
        for fields in (data, *data.get("attachments", ())):
            fields |= {
                name: clean_text(value) for name, value in fields.items() if isinstance(value, str)
            }
        return msgspec.convert(data, Message)
    return message


class Receiver:
    def __init__(self, services: Services, intake: Intake) -> None:
        self._services, self._dispatcher, self._intake = services, services.dispatcher, intake

    def accept_messages(
        self, platform: Platform, messages: Sequence[Message], backfill_key: str = ""
    ) -> Awaitable[object]:
        if len(messages) == 1:
            return self._accept_in_order(platform, messages, backfill_key)
        # Only a channel's messages can need a recheck, which the later ones must not overtake.
        by_channel: dict[str, list[Message]] = {}
        for message in messages:
            by_channel.setdefault(
                "" if message.address.direct else message.address.chat, []
            ).append(message)
        if len(by_channel) == 1:
            return self._accept_in_order(platform, messages, backfill_key)
        return asyncio.gather(
            *[self._accept_in_order(platform, group, backfill_key) for group in by_channel.values()]
        )

    async def _accept_in_order(
        self, platform: Platform, messages: Sequence[Message], backfill_key: str
    ) -> None:
        submitted: list[tuple[Message, asyncio.Future[object]]] = []
        for message in map(_sanitize, messages):
            may_recheck = not (
                backfill_key
                or message.address.direct
                or (message.address.thread == message.id and not message.loose)
            )
            future = self._submit(platform, message, backfill_key, may_recheck)
            for remaining in range(RECHECK_COUNT - 1, -1, -1) if may_recheck else ():
                try:
                    if await future is not RECHECK:
                        break
                except Exception:  # It is handled below.
                    break
                await asyncio.sleep(_RECHECK_SECONDS)
                future = self._submit(platform, message, backfill_key, remaining > 0)
            submitted.append((message, future))
        store_error, is_declined = None, False
        for message, future in submitted:
            try:
                is_declined |= await future is DECLINED
            except StoreError as error:
                store_error = error
            except Exception:  # Left unacknowledged, it would hold up all that follow it.
                log.exception("Set aside message %s, which could not be taken in.", message.id)
                await self._dispatcher.submit(
                    "", _set_aside, f"{platform.name}:{message.address.chat}", message
                )
        if store_error:
            raise store_error
        if is_declined and not backfill_key:
            raise Declined

    def _submit(
        self, platform: Platform, message: Message, backfill_key: str, may_recheck: bool
    ) -> asyncio.Future[object]:
        address, arguments = (
            message.address,
            (platform, message, backfill_key, may_recheck and RECHECK_COUNT > 0),
        )
        thread = address.thread or ("" if address.direct else message.id)
        key = f"{platform.name}:{address.chat}|{thread}"
        route_ids = (
            (message.id,) if address.direct else (message.id, message.reply_to or address.thread)
        )
        return self._dispatcher.submit_event(key, self._intake.accept_message, arguments, route_ids)

    async def accept_click(self, platform: Platform, click: Click) -> str | None:
        result = await self._submit_click(platform, click, None)
        if isinstance(result, FormResult):
            return result.notice
        if not isinstance(result, Form):
            return str(result) if isinstance(result, str) else None
        assert platform.forms
        with self._services.app.locales.activate(click.locale):
            try:
                await platform.forms.open_form(click, result)
            except Exception as error:
                log.warning("A form did not open in %s:%s: %r", platform.name, click.chat, error)
                return translate("The form did not open. Please press the button again.")
        return None

    async def accept_submission(
        self, platform: Platform, click: Click, values: Mapping[str, FieldValue]
    ) -> FormResult:
        result = await self._submit_click(platform, click, values)
        return result if isinstance(result, FormResult) else FormResult(notice=str(result or ""))

    async def _submit_click(
        self, platform: Platform, click: Click, values: Mapping[str, FieldValue] | None
    ) -> object:
        click = msgspec.structs.replace(click, sender_name=clean_text(click.sender_name))
        route_ids = (
            f"question:{click.token.partition(':')[0]}"
            if click.token.isascii() and click.token.isprintable()
            else "",
        )
        submit = partial(
            self._dispatcher.submit_event,
            f"{platform.name}:{click.chat}",
            self._intake.accept_click,
        )
        lookup, timeout = None, CLICK_LOOKUP_SECONDS * (_MODAL_FACTOR if platform.forms else 1)
        for remaining in range(RECHECK_COUNT // 2, -1, -1):
            notice = await submit((platform, click, values, remaining > 0, lookup), route_ids)
            if isinstance(notice, RoleLookup):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        access = self._services.app.access
                        await complete_lookup(access, self._services.platforms, lookup := notice)
                notice = await submit((platform, click, values, remaining > 0, lookup), route_ids)
            if notice is not RECHECK:
                break
            await asyncio.sleep(_RECHECK_SECONDS)
        return notice


def _set_aside(batch: Batch, chat: str, message: Message) -> None:
    batch.unit.set_aside(chat, f"message {message.id}", encode_record(message.text))
