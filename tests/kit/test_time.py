import asyncio
import threading

import pytest

from hellig import Runtime
from hellig.testing.clock import ManualClock

DAILY = 'flow daily cron="0 9 * * *" tz=Europe/Stockholm chat=slack:C1\n  say "Morning"\n'


def timed(chat, pattern="%H:%M"):
    return [(f"{line.at:{pattern}}", line.text.split()[0]) for line in chat.replies]


def test_reminders_and_the_timeout_come_each_at_its_own_time(chat):
    chat.person("Ada").says("ship _what=api")
    chat.advance(hours=30)
    reminders = [("10:00", "Reminder:"), ("20:00", "Reminder:")]
    assert timed(chat) == [*reminders, ("00:00", "Time"), ("00:00", "Time")]
    assert f"{chat.now:%a %H:%M}" == "Tue 06:00"


def test_a_timer_that_a_timer_sets_fires_in_the_same_advance(chat):
    chat.person("Ada").dms("twice")
    chat.advance(days=1)
    assert timed(chat) == [("01:00", "Second?"), ("02:00", "ab")]


def test_nothing_fires_early(chat):
    chat.person("Ada").dms("twice")
    chat.advance(minutes=59, seconds=59.9)
    chat.expect_nothing()
    chat.advance(seconds=0.1)
    chat.expect("Second?")


def test_a_schedule_fires_every_day_across_daylight_saving(hellig, make_bot):
    chat = hellig(make_bot(DAILY), start="2027-03-27")
    chat.advance(days=3)
    assert [at for at, _ in timed(chat, "%d %H:%M")] == ["27 08:00", "28 07:00", "29 07:00"]


def test_downtime_is_caught_up_once(hellig, make_bot):
    chat = hellig(make_bot(DAILY))
    chat.restart(days=3)
    assert timed(chat, "%d %H:%M") == [("04 00:00", "Morning")]


def test_a_restart_goes_on_from_the_store_and_repeats_nothing(chat):
    ada = chat.person("Ada")
    ada.dms("intro")
    chat.restart()
    chat.expect_nothing()
    ada.dms("Ada")
    chat.expect("Hello, Ada")


def test_the_clock_cannot_go_back(chat):
    with pytest.raises(ValueError, match="cannot go back"):
        chat.advance(hours=-1)


def test_a_flow_starts_from_code_once_per_key(chat):
    ada = chat.person("Ada")
    assert chat.start("intro", chat=ada.id, key="k", name="Grace")
    assert chat.expect("Hello, Grace").address.direct
    assert not chat.start("intro", chat=ada.id, key="k", name="Grace")
    chat.expect_nothing()


def test_the_apps_own_async_code_runs_beside_the_bot(hellig, make_bot):
    async def on_signup(name):
        return await bot.start("intro", chat="slack:C1", name=name)

    chat = hellig(bot := make_bot())
    assert chat.run(on_signup, "Grace") is True
    chat.expect("Hello, Grace, in C1.")


@pytest.mark.parametrize("blocks", [True, False])
def test_a_tool_that_never_returns_fails_the_test_instead_of_hanging(hellig, make_bot, blocks):
    released = threading.Event()

    async def wait():
        await asyncio.Future()

    runtime = Runtime().register_tool("hang", (lambda: released.wait()) if blocks else wait)
    chat = hellig(make_bot("flow hang\n  tool hang", runtime=runtime), timeout=1)
    with pytest.raises(AssertionError, match="still busy after 1 real"):
        chat.person("Ada").dms("hang")
    chat.restart()
    released.set()
    chat.expect("outcome is unknown")


def test_the_clock_rings_alarms_in_order_at_their_own_times():
    clock, rung = ManualClock(100), []
    for seconds in (30, 10, 20, 61):
        alarm = clock.call_later(seconds, lambda: rung.append(clock.now()))
        if seconds == 20:
            alarm.cancel()
    clock.advance(60)
    assert (rung, clock.now()) == ([110, 130], 160)
