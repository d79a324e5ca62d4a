"""The harness must refuse wrong work and score fairly. No timing is asserted."""

import asyncio
import sys
import time

import pytest

from benchmarks import profiling, report
from benchmarks.bots.variants import VARIANTS
from benchmarks.bots.wire import Wire, served, with_flow
from benchmarks.conversation import WrongReply, three_questions
from benchmarks.crowd import PLATFORMS, crowd_on
from benchmarks.processes import Command, Lab
from benchmarks.results import Result, Target, alternate
from benchmarks.wide import CASES
from benchmarks.wide.meter import Meter
from hellig import Runtime


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


TAKE_TURNS = """
import json, os, sys

for _ in range(3):
    os.write(0, b".")
    os.read(0, 1)
    with open(sys.argv[1], "a") as log:
        log.write(sys.argv[2])
print(json.dumps({"side": int(sys.argv[2])}))
"""


async def test_interleaved_commands_take_turns_in_alternating_order(tmp_path):
    log = tmp_path / "turns"
    commands = [Command([sys.executable, "-c", TAKE_TURNS, str(log), side]) for side in "12"]
    assert await Lab(tmp_path).interleave_commands(commands) == [{"side": 1}, {"side": 2}]
    assert log.read_text() == "122112"


async def test_sides_swap_order_each_round(tmp_path):
    calls = iter(range(6))

    async def side():
        return next(calls)

    assert await alternate(Lab(tmp_path), side, side) == [[0, 3, 4], [1, 2, 5]]


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        (Target("ratio", 3, 2), "aim met"),
        (Target("ratio", 2, 1), "met"),
        (Target("ratio", 1.9, 1), "MISSED"),
        (Target("excess", 10, 5), "met"),
        (Target("excess", 9, 5), "MISSED"),
        (Target("multiple", 2), "met"),
        (Target("multiple", 2.1), "MISSED"),
    ],
)
def test_the_median_round_is_held_to_the_target(target, verdict):
    result = Result("work", "peer", " ms", target, ours=[20, 1, 90], theirs=[10, 10, 10])
    assert result.verdict == verdict


@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_wrong_reply_stops_the_run(name):
    bot, stop = with_flow('say "Hello"'), asyncio.Event()
    async with crowd_on(name) as crowd:
        settings = crowd.platform.env | {"HELLIG_ALLOW": "*", "HELLIG_PACING": "off"}
        async with bot.opened(settings=settings) as engine:
            serving = asyncio.create_task(engine.serve(stop))
            await crowd.connected()
            with pytest.raises(WrongReply, match="Goodbye"):
                await crowd.expect(0, "go", "Goodbye")
            stop.set()
            await serving


async def test_an_extra_reply_stops_the_run():
    with pytest.raises(WrongReply, match="Again"):
        async with served(with_flow('say "Hello"', 'say "Again"'), wire := Wire()):
            await wire.expect(0, "go", "Hello")


async def test_a_tool_that_blocks_the_loop_shows_as_a_stall():
    async def block():
        time.sleep(0.06)

    bot = with_flow("tool block", 'say "Done"', runtime=Runtime().register_tool("block", block))
    async with served(bot, wire := Wire()) as engine, (meter := Meter()).watching(engine):
        await wire.expect(0, "go", "Done")
    assert meter.figures["stall"] >= 0.06


@pytest.mark.parametrize("name", CASES)
async def test_every_wide_case_gets_its_replies(name):
    await CASES[name].work(meter := Meter(), min(CASES[name].size, 3))
    assert meter.figures["cpu"] > 0


@pytest.mark.parametrize("old", ["", "old\n"])
def test_publishing_replaces_only_its_own_section(tmp_path, monkeypatch, old):
    monkeypatch.setattr(report, "PAGE", page := tmp_path / "page.md")
    page.write_text(f"<!-- table -->\n{old}<!-- end -->\n<!-- soak -->\nkept\n<!-- end -->\n")
    report.publish("table", "new")
    assert page.read_text().split("\n")[1::3] == ["new", "kept"]


def test_profile_counts_a_recursive_function_once_per_sample():
    stacks = "tid:1;a.py:main:1;a.py:walk:5;a.py:walk:7 3\ntid:1;a.py:main:2 1"
    _, own, cumulative = profiling.format_profile(stacks).split("\n\n")
    assert own.split()[2:] == ["75.0%", "a.py:walk", "25.0%", "a.py:main"]
    assert cumulative.split()[2:] == ["100.0%", "a.py:main", "75.0%", "a.py:walk"]


@pytest.mark.parametrize("name", VARIANTS)
async def test_every_variant_holds_the_conversation(name):
    bot, wire, settings = VARIANTS[name]()
    async with served(bot, wire, None, **settings):
        for text, reply in three_questions(7):
            assert await wire.exchange(7, text) == reply
