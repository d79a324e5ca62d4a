import pytest

from hellig.chat import Command
from hellig_discord.commands import register_commands
from hellig_discord.rest import Rest
from hellig_discord.settings import Settings

HELP = Command("help", "List commands")


@pytest.fixture
async def register(discord, bots):
    rest = Rest(Settings(discord.env))

    async def register(*commands):
        bots.inbox.commands = commands
        await register_commands(rest, bots.inbox)

    yield register
    await rest.close()


async def test_commands_are_fitted_and_written_only_when_changed(discord, register):
    options = tuple(f"Key{number}" for number in range(30))
    for _ in range(2):
        await register(Command("A", "x" * 200, options), Command("b", ""), Command("c" * 33, ""))
    assert discord.commands == {"a": "x" * 99 + "…", "b": "b"}
    assert discord.requests["upsert_command"] == 2


async def test_the_commands_of_other_programs_are_untouched(discord, register, caplog):
    others = [
        {"id": "901", "type": 1, "name": "weather", "description": "Forecast"},
        {"id": "902", "type": 1, "name": "status", "description": "Uptime"},
        {"id": "903", "type": 3, "name": "deploy", "description": ""},
    ]
    discord.api.registered = list(others)
    await register(
        HELP, Command("deploy", "Ship"), Command("old", "Old"), Command("status", "Ours")
    )
    await register(HELP, Command("deploy", "Ship it"), Command("status", "Ours"))
    assert discord.api.registered[:3] == others
    assert discord.commands == {
        "weather": "Forecast",
        "status": "Uptime",
        "help": "List commands",
        "deploy": "Ship it",
    }
    assert "/status that Hellig did not register" in caplog.text


async def test_commands_are_recognised_from_a_new_store(discord, bots, register):
    await register(HELP, Command("deploy", "Ship"))
    bots.create_inbox()
    await register(HELP, Command("deploy", "Ship it"))
    assert discord.commands == {"help": "List commands", "deploy": "Ship it"}


async def test_a_transient_error_is_retried(discord, bots):
    discord.api.errors["upsert_command"].append((403, None))
    bots.inbox.commands = [HELP]
    await bots.listen()
    assert await discord.until(lambda: discord.commands) == {"help": "List commands"}


async def test_a_refused_registration_does_not_stop_the_bot(discord, bots):
    discord.denied.add("Commands")
    bots.inbox.commands = [HELP]
    await bots.listen()
    await discord.until(lambda: discord.requests["upsert_command"])
    assert (await bots.wait_for_message(await discord.dm("ada", "/help"))).text == "/help"
