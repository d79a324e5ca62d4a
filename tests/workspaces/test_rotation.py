import asyncio

import pytest

from hellig import Context
from tests.workspaces.conftest import create_bot, wait_for_text

FULL_LIFETIME, SHORT_LIFETIME = 43200, 3600  # The second is within the refresh margin.


async def install_expiring(replica):
    replica.slack.token_lifetime = SHORT_LIFETIME
    workspace = await replica.install("T1")
    replica.slack.token_lifetime = FULL_LIFETIME
    return workspace


async def test_expiring_token_is_refreshed_once_and_stored_before_use(serve, slack):
    replica = await serve()
    acme = await install_expiring(replica)
    acme.expire_tokens()
    initial, stored_at_post = await replica.read_records(), []

    async def record_store(post):
        stored_at_post.append(await replica.read_records())

    acme.on_post = record_store
    for person in ("ada", "bob", "eve"):
        await acme.dm(person, "ping")
    await wait_for_text(acme, "pong", 3)
    await replica.stop()
    assert len(stored_at_post) == 3
    assert initial not in stored_at_post
    await serve()
    await acme.dm("ada", "ping")
    await wait_for_text(acme, "pong", 4)
    assert slack.refresh_count == 1


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
async def test_replicas_share_an_installation_and_one_refresh(serve, slack):
    first, second = await serve(), await serve()
    slack.token_lifetime = FULL_LIFETIME
    acme = await first.install("T1")
    slack.on_refresh = lambda: asyncio.sleep(0.2)  # Lets the other replica reach the lock.

    async def start_on_both():
        chats = [acme.qualify_id(acme.person_id(person)) for person in ("ada", "bob")]
        await asyncio.gather(
            first.bot.start("ping", chat=chats[0]), second.bot.start("ping", chat=chats[1])
        )

    for round_index in range(3):
        await start_on_both()
        await wait_for_text(acme, "pong", 2 * round_index + 2)
        assert slack.refresh_count == round_index
        acme.expire_tokens()
    acme.revoke_tokens()
    await first.install("T1")
    await start_on_both()  # The second replica still caches the revoked token.
    await wait_for_text(acme, "pong", 8)


async def test_schedule_refreshes_an_expired_token(serve, slack):
    bot, acme = create_bot(), slack.add_workspace("T1")

    @bot.flow(cron="* * * * *", chat=acme.qualify_id(acme.channel_id("ops")))
    async def report(ctx: Context):
        await ctx.say("Report")

    slack.token_lifetime = FULL_LIFETIME
    replica = await serve(bot)
    await replica.install("T1")
    acme.expire_tokens()
    replica.clock.advance(61)
    await wait_for_text(acme, "Report")
    assert slack.refresh_count == 1


async def test_failed_refresh_keeps_a_valid_token_in_use(serve, slack):
    replica = await serve()
    acme = await install_expiring(replica)
    records = await replica.read_records()
    slack.fail("oauth.v2.access", "internal_error")
    await acme.dm("ada", "ping")
    await wait_for_text(acme, "pong")
    assert await replica.read_records() == records
    acme.expire_tokens()
    await acme.dm("ada", "ping")
    await wait_for_text(acme, "pong", 2)


async def test_stop_during_a_refresh_keeps_the_new_token(serve, slack):
    replica = await serve()
    acme = await install_expiring(replica)
    slack.on_refresh = lambda: asyncio.sleep(0.2)
    chat = acme.qualify_id(acme.person_id("ada"))
    starting = asyncio.create_task(replica.bot.start("ping", chat=chat))
    await slack.until(lambda: slack.refresh_count)
    starting.cancel()
    await replica.stop()
    await serve()
    await acme.dm("ada", "ping")
    await wait_for_text(acme, "pong")
    assert slack.refresh_count == 1


async def test_uninstall_during_a_refresh_is_not_undone(serve, slack):
    replica = await serve()
    acme = await install_expiring(replica)

    async def uninstall():
        acme.revoke_tokens()
        await acme.send_revocation("app_uninstalled")
        await slack.until(lambda: not slack.events.unacked)

    slack.on_refresh = uninstall
    with pytest.raises(ValueError, match="not installed"):
        await replica.bot.start("ping", chat=acme.qualify_id(acme.person_id("ada")))
    assert await replica.read_records() == {}
