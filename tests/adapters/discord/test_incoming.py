import pytest

from hellig.chat import Address, Refused
from tests.adapters.discord.conftest import create_post, strip_prefix

pytestmark = pytest.mark.usefixtures("adapter")


async def read_history(adapter, to, after):
    return [message async for page in adapter.history(to, after) for message in page]


async def test_each_channel_type_has_its_address(discord, bots):
    ops = strip_prefix(discord.channel_id("ops"))
    dm = await bots.wait_for_message(await discord.dm("ada", "hi"))
    assert dm.address == Address(strip_prefix(discord.dm_id("ada")), direct=True)
    assert (dm.addressed, dm.sender, dm.server) == (True, discord.person_id("ada"), "")

    chatter = await bots.wait_for_message(await discord.chatter("ada", "ops", "lunch?"))
    assert chatter.address == Address(ops, chatter.id)
    assert (chatter.loose, chatter.addressed, chatter.chat_name) == (True, False, "ops")
    assert (chatter.server, chatter.sender_name) == (f"discord:{discord.guild}", "Ada")

    archived = await discord.add_thread(ops, "old", announce=False)
    for _ in range(2):
        public = await bots.wait_for_message(await discord.write("ada", archived, "back"))
    assert (public.address, public.loose) == (Address(ops, archived["id"]), False)
    assert discord.requests["channel"] == 1

    secret = await discord.add_thread(ops, "secret", private=True)
    private = await bots.wait_for_message(await discord.write("ada", secret, "psst"))
    assert private.address == Address(secret["id"], secret["id"])


@pytest.mark.parametrize(
    ("typed", "text", "addressed"),
    [
        ("<@BOT> deploy  now", "deploy  now", True),
        ("<@!BOT>: deploy", "deploy", True),
        ("please <@BOT> deploy", "please deploy", True),
        ("ok <@BOT>, deploy", "ok, deploy", True),
        ("deploy <@BOT>", "deploy", True),
        ("<@&ROLE> deploy", "deploy", True),
        ("<@BOT>", "", True),
        ("tell <@BEN>, <@&42> in <#OPS>", "tell @Ben, @oncall in #ops", False),
        ("<a:party:99> </deploy:98>", ":party: /deploy", False),
        (r"a <b> &amp; \*c\* <@1> @everyone", r"a <b> &amp; \*c\* <@1> @everyone", False),
    ],
)
async def test_text_reads_as_its_author_saw_it(discord, bots, typed, text, addressed):
    ids = {"BOT": discord.bot["id"], "ROLE": discord.bot_role}
    ids |= {
        "BEN": strip_prefix(discord.person_id("ben")),
        "OPS": strip_prefix(discord.channel_id("ops")),
    }
    for name, id in ids.items():
        typed = typed.replace(name, id)
    message = await bots.wait_for_message(await discord.chatter("ada", "ops", typed))
    assert (message.text, message.addressed) == (text, addressed)


async def test_a_long_paste_is_text_and_keeps_its_place(discord, bots):
    paste = "  å line\n" * 1000
    await discord.dm("ada", paste)
    await bots.wait_for_message(await discord.dm("ada", "after"))
    assert [message.text for message in bots.inbox.messages] == [paste, "after"]


async def test_bots_edits_notices_and_broken_events_are_dropped(discord, bots, adapter):
    said = await discord.dm("ada", "red")
    await adapter.send((await bots.wait_for_message(said)).address, create_post("echo"))
    await discord.dm("ben", "beep", bot=True)
    await discord.edit(said, "blue")
    for change in {"type": 6}, {"webhook_id": "7"}, {"attachments": [{}]}:
        await discord.deliver(discord.messages[said.id] | change)
    await bots.wait_for_message(await discord.dm("ada", "green"))
    assert [message.text for message in bots.inbox.messages] == ["red", "green"]


async def test_an_expired_link_is_renewed_and_the_size_cap_holds(discord, bots, adapter):
    said = await discord.dm("ada", "receipt 7", file=("r.png", "image/png", b"12345"))
    (attachment,) = (await bots.wait_for_message(said)).attachments
    (file,) = discord.messages[said.id]["attachments"]
    discord.files[file["id"]] = "new", b"12345"
    file["url"] = file["url"].partition("?")[0] + "?hm=new"
    assert await adapter.download(attachment, 5) == b"12345"
    with pytest.raises(Refused, match="larger"):
        await adapter.download(attachment, 4)
    discord.delete(said.id)
    with pytest.raises(Refused, match="no longer"):
        await adapter.download(attachment, 5)


async def test_history_pages_a_dm_oldest_first(discord, bots, adapter):
    for number in range(230):
        said = await discord.dm("ada", str(number))
    await bots.wait_for_message(said)
    first, *rest = bots.inbox.messages
    assert await read_history(await bots.open(), first.address, first.order) == rest


@pytest.mark.parametrize("denied", ["", "Create Public Threads", "Send Messages in Threads"])
async def test_history_finds_answers_wherever_the_question_went(discord, bots, adapter, denied):
    discord.denied.add(denied)
    start = await bots.wait_for_message(await discord.mention("ada", "ops", "hi"))
    sent = await adapter.send(start.address, create_post("Name?", anchor=start.anchor))
    channel = discord.channels[discord.messages[sent.id]["channel_id"]]
    said = await discord.write("ada", channel, "Ada", quoting=discord.shown[0])
    answer = await bots.wait_for_message(said)
    assert await read_history(await bots.open(), start.address, sent.order) == [answer]
    assert discord.requests["history"] == (2 if denied else 1)


async def test_history_merges_thread_and_replies_under_a_scheduled_question(discord, bots, adapter):
    ops = await adapter.locate(discord.channel_id("ops"))
    sent = await adapter.send(ops, create_post("Status?", asks=True))
    for where in sent.thread, ops.chat, sent.thread:
        said = await discord.write("ada", discord.channels[where], "ok", quoting=discord.shown[0])
    await bots.wait_for_message(said)
    found = await read_history(adapter, Address(ops.chat, sent.thread), sent.order)
    assert found == bots.inbox.messages
    assert [message.reply_to for message in found] == ["", sent.id, ""]
