"""Only a listed error about one chat or one post is final."""

import pytest
from aiohttp import web

from hellig.chat import File, Refused, RetryLater, Unreachable
from tests.adapters.telegram.conftest import post
from tests.fakes.telegram_server import ApiError

FINAL_ERRORS = (Refused, Unreachable)


@pytest.fixture
async def dm(telegram, adapter):
    return await adapter.locate(telegram.person_id("ada"))


@pytest.mark.parametrize(
    ("status", "description", "expected"),
    [
        (403, "Forbidden: bot was blocked by the user", Unreachable),
        (403, "Forbidden: user is deactivated", Unreachable),
        (403, "Forbidden: bot can't initiate conversation with a user", Unreachable),
        (403, "Forbidden: bot is not a member of the supergroup chat", Unreachable),
        (403, "Forbidden: the group chat was deleted", Unreachable),
        (400, "Bad Request: not enough rights to send text messages to the chat", Unreachable),
        (400, "Bad Request: not enough rights to send documents to the chat", Refused),
        (400, "Bad Request: message is too long", Refused),
        (413, "Request Entity Too Large", Refused),
        (400, "Logged out", RetryLater),
        (400, "Bad Request: PEER_FLOOD", RetryLater),
        (400, "Bad Request: FROZEN_METHOD_INVALID", RetryLater),
        (403, "Forbidden", RetryLater),
        (404, "Not Found", RetryLater),
        (408, "Request Timeout", RetryLater),
    ],
)
async def test_an_api_error_is_classified(telegram, adapter, dm, status, description, expected):
    telegram.fail_sends(ApiError(status, description))
    with pytest.raises(expected):
        await adapter.send(dm, post("hi"))


@pytest.mark.parametrize("body", ["<html>chat not found</html>", '{"message": "Forbidden"}'])
@pytest.mark.parametrize("page", [web.HTTPBadRequest, web.HTTPForbidden])
async def test_a_proxys_error_page_is_not_final(telegram, adapter, dm, page, body):
    telegram.fail_sends(page(text=body))
    with pytest.raises(Exception, match="HTTP 40") as raised:
        await adapter.send(dm, post("hi"))
    assert not isinstance(raised.value, FINAL_ERRORS)


@pytest.mark.parametrize(
    ("unrouted_methods", "expected"),
    [({"sendDocument"}, Refused), ({"sendDocument", "getMe"}, RetryLater)],
)
async def test_a_404_is_final_only_while_other_methods_work(
    telegram, adapter, dm, unrouted_methods, expected
):
    telegram.unrouted_methods = unrouted_methods
    with pytest.raises(expected):
        await adapter.send(dm, post("", file=File("a.txt", b"1")))


async def test_a_closed_topic_is_unreachable(telegram, adapter, received):
    chat = telegram.migrate("ops")
    topic = telegram.topic(chat)
    telegram.write("ada", chat, "/help", topic=topic)
    [message] = await received()
    telegram.chat(chat).closed_topics.add(topic)
    with pytest.raises(Unreachable):
        await adapter.send(message.address, post("hi"))


async def test_a_temporarily_unavailable_file_is_retried(telegram, adapter, received):
    async def fail_lookup(params):
        raise ApiError(400, "Bad Request: wrong file_id or the file is temporarily unavailable")

    await telegram.dm("ada", "", file=("a", "a/b", b"1"))
    [message] = await received()
    telegram.api_getfile = fail_lookup
    with pytest.raises(RetryLater):
        await adapter.download(message.attachments[0], 10)
