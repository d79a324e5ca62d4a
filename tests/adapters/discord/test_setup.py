import pytest

from hellig.chat import ConfigError, Needs
from hellig_discord import DiscordAdapter

NEEDS = Needs(name="Shipper", commands=(), files=False)


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("DISCORD_BOT_TOKEN", "xoxb-1-secret", "Slack"),
        ("DISCORD_BOT_TOKEN", "77:secret", "Telegram"),
        ("DISCORD_BOT_TOKEN", "“secret”", "stray"),
        ("DISCORD_BOT_TOKEN", "old.secret.token", "rejected"),
        ("DISCORD_API_URL", "127.0.0.1:1", "http://"),
        ("DISCORD_GATEWAY_URL", "ws://127.0.0.1:port", "ws://"),
        ("DISCORD_SHARD_COUNT", "0", "whole number"),
    ],
)
async def test_a_bad_setting_is_named_but_not_quoted(bots, name, value, says):
    with pytest.raises(ConfigError, match=name) as raised:
        await bots.open(**{name: value})
    assert says in str(raised.value)
    assert value not in str(raised.value)


async def test_the_guide_links_to_an_invite_with_exact_permissions(discord):
    guide = DiscordAdapter.guide(NEEDS, discord.env)
    assert f"client_id={discord.bot['id']}&scope=bot&permissions=309237746688" in guide
    assert "Message Content Intent" in guide
    assert discord.token not in guide
    assert "client_id=APPLICATION_ID" in DiscordAdapter.guide(NEEDS, {})


async def test_diagnosis_finds_what_is_missing_without_connecting(discord):
    adapter = DiscordAdapter(discord.env)
    assert [finding.level for finding in await adapter.diagnose(NEEDS)] == ["ok"] * 3

    discord.content_intent, discord.permissions = False, str(309237746688 - (1 << 38))
    _, intent, permissions = await adapter.diagnose(NEEDS)
    assert (intent.level, "Message Content" in intent.fix) == ("warning", True)
    assert permissions.text == "In Acme, the bot lacks Send Messages in Threads."

    discord.token = "reset"
    assert [finding.level for finding in await adapter.diagnose(NEEDS)] == ["failure"]
    assert discord.requests["identify"] == 0
