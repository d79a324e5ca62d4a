"""Probes and metrics."""

import asyncio
import math

from prometheus_client.parser import text_string_to_metric_families

from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack


async def scrape(bot):
    async with bot.http.get("/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


async def test_a_connected_bot_is_ready(serve, platform):
    async with serve(platform.env) as bot:
        platforms = {platform.name: "online"}
        report = {"ready": True, "stopping": False, "store": "ok", "platforms": platforms}
        assert await bot.get("/readyz") == (200, report)


async def test_a_replica_without_the_shard_is_ready_too(serve, postgres_url):
    async with FakeDiscord() as discord:
        settings = discord.env | {"HELLIG_STORE": postgres_url}
        async with serve(settings | {"HELLIG_HTTP": ""}, ready=False):
            await discord.until(lambda: discord.connections)
            async with serve(settings) as second:
                assert (await second.get("/readyz"))[1]["platforms"] == {"discord": "standing_by"}
                assert (await scrape(second))["hellig_store_up"] == 1


async def test_a_platform_outage_makes_it_unready_but_not_dead(serve, telegram):
    async with serve(telegram.env) as bot:
        await telegram.stop()
        assert (await bot.until_readiness(503))["platforms"] == {"telegram": "offline"}
        assert (await scrape(bot))["hellig_platform_up telegram"] == 0
        assert (await bot.get("/healthz"))[0] == 200


async def test_a_load_balancer_may_ask_for_any_one_platform(serve, telegram):
    async with FakeSlack() as slack, serve(slack.env | telegram.env) as bot:
        await telegram.stop()
        await bot.until_readiness(503)
        assert (await bot.get("/readyz?platforms=any"))[0] == 200


async def test_it_is_not_ready_while_the_store_takes_no_writes(serve, telegram):
    async with serve(telegram.env) as bot:
        async with bot.unwritable_store():
            status, report = await bot.get("/readyz")
            assert (status, report["store"]) == (503, "failing")
        assert (await bot.get("/readyz"))[0] == 200


async def test_it_is_not_ready_while_it_finishes_its_steps(serve, telegram):
    began, finish = asyncio.Event(), asyncio.Event()

    async def work():
        began.set()
        await finish.wait()
        return "Finished."

    async with serve(telegram.env, work) as bot:
        await telegram.dm("ada", "work")
        await began.wait()
        bot.stop.set()
        try:
            assert (await bot.until_readiness(503))["stopping"]
            assert (await bot.get("/healthz"))[0] == 200
        finally:
            finish.set()


async def test_metrics_follow_the_conversations(serve, telegram):
    async with serve(telegram.env, work=lambda: 1 / 0) as bot:
        await telegram.dm("ada", "intro")
        await telegram.dm("bob", "work")
        await telegram.until(lambda: len(telegram.shown) == 2)
        await bot.engine.idle()
        await bot.get("/readyz")  # Its write flushes those before it.
        figures = await scrape(bot)
        expected = {
            "hellig_messages_total telegram": 2,
            "hellig_send_seconds_count telegram": 2,
            "hellig_step_seconds_count tool": 1,
            "hellig_failures_total run": 1,
            "hellig_failures_total store": 0,
            "hellig_model_tokens_total": 0,
            "hellig_waiting_runs": 1,
            "hellig_outbox_depth": 0,
            "hellig_store_up": 1,
        }
        assert {name: figures.get(name) for name in expected} == expected

        telegram.fail_sends(600)
        await telegram.dm("cy", "intro")
        await telegram.until(lambda: telegram.requests["send"] == 3)
        await bot.engine.idle()
        await bot.get("/readyz")
        figures = await scrape(bot)
        assert figures["hellig_outbox_depth"] == 1
        assert figures["hellig_outbox_age_seconds"] > 0


async def test_metrics_outlive_the_store(serve, telegram, tmp_path):
    async with serve(telegram.env) as bot:
        bot.engine.store.path = str(tmp_path / "unmounted" / "bot.db")
        figures = await scrape(bot)
    assert (figures["hellig_store_up"], figures["hellig_platform_up telegram"]) == (0, 1)
    assert math.isnan(figures["hellig_waiting_runs"])
