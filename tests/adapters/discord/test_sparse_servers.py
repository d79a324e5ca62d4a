"""Servers that speak less of the API than Discord does, such as proxies and stand-ins."""

import pytest

from hellig.chat import Address, Refused
from tests.adapters.discord.conftest import create_post, strip_prefix
from tests.adapters.discord.test_incoming import read_history
from tests.fakes.discord import FakeDiscord
from tests.fakes.discord_api import Api, Refusal
from tests.fakes.discord_gateway import Session


@pytest.fixture(params=[404, 501, {}])
def answer(request):
    """What the server says on a route that it lacks: a status, or a body."""
    return request.param


@pytest.fixture
async def discord(answer, missing_routes, monkeypatch):
    async def unrouted(self, request):
        if answer:
            raise Refusal(answer, 0, "No such route")
        return answer

    for route in missing_routes:
        monkeypatch.setattr(Api, route, unrouted)
    async with FakeDiscord() as server:
        yield server


@pytest.mark.parametrize("missing_routes", [["channel", "gateway"]])
async def test_an_unlisted_thread_keeps_its_parent_after_a_restart(discord, bots, adapter):
    ops = strip_prefix(discord.channel_id("ops"))
    thread = await discord.add_thread(ops, "old", announce=False)
    assert await read_history(adapter, Address(ops, thread["id"]), int(thread["id"])) == []
    message = await bots.wait_for_message(await discord.write("ada", thread, "Lund"))
    assert (message.address, message.loose) == (Address(ops, thread["id"]), False)


@pytest.mark.parametrize(("missing_routes", "answer"), [(["channel"], 404)])
async def test_guilds_may_come_whole_with_ready(discord, bots, monkeypatch):
    dispatch = Session.dispatch

    async def all_at_once(self, event, data):
        if event == "READY":
            guild = discord.guild_payload() | {"threads": [thread]}
            await dispatch(self, event, data | {"guilds": [guild]})
        elif event != "GUILD_CREATE":
            await dispatch(self, event, data)

    monkeypatch.setattr(Session, "dispatch", all_at_once)
    ops = strip_prefix(discord.channel_id("ops"))
    thread = await discord.add_thread(ops, "old")
    await bots.listen()
    message = await bots.wait_for_message(await discord.write("ada", thread, "Lund"))
    assert (message.address, message.chat_name) == (Address(ops, thread["id"]), "ops")


@pytest.mark.parametrize(("missing_routes", "answer"), [(["thread"], 404), (["thread"], 501)])
async def test_nothing_is_posted_to_a_thread_that_was_not_opened(discord, bots, adapter):
    start = await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    sent = await adapter.send(start.address, create_post("Name?", anchor=start.anchor))
    assert (sent.loose, discord.requests["send"]) == (True, 1)


@pytest.mark.parametrize(("missing_routes", "answer"), [([], 404)])
async def test_replies_are_read_back_however_a_missing_thread_is_refused(discord, bots, adapter):
    start = await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    reply = await bots.wait_for_message(await discord.chatter("ada", "ops", "Ada"))
    find = discord.api._channel

    def without_a_code(request):
        if request.match_info["channel"] == start.id:
            raise Refusal(404, 0, "404: Not Found")
        return find(request)

    discord.api._channel = without_a_code
    assert await read_history(adapter, start.address, start.order) == [reply]


@pytest.mark.parametrize(("missing_routes", "answer"), [(["edit"], 404), (["edit"], 501)])
async def test_without_edits_the_final_post_still_arrives(discord, adapter):
    dm = await adapter.locate(discord.person_id("ada"))
    handle = await adapter.draft(dm, create_post("One", key="k"))
    sent = await adapter.send(dm, create_post("One two", key="k", draft=handle))
    assert discord.shown[-1].text == "One two"
    with pytest.raises(Refused):
        await adapter.edit(dm, sent, create_post("Done"))
