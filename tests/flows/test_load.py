import re
from datetime import datetime
from itertools import accumulate
from zoneinfo import ZoneInfo

import pytest

from hellig import Instruction
from hellig.flows import Flows, Schedule, load_flows
from tests.flows.samples import DEPLOY


def test_a_flow_is_a_named_ordinary_program(load):
    flows = load(DEPLOY)
    flow = flows["deploy"]
    assert (list(flows), flows.problems) == (["deploy"], [])
    assert (flow.description, flow.path, flow.line) == ("Ship a service", "a.flow", 1)
    assert flow.schedule is None
    assert flow.program("deploy").instructions[2].args["then"][0] == Instruction.ask(
        "Deploy {service} to prod?",
        "verdict",
        choices=["Approve", "Deny"],
        by="release",
        timeout=86400,
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + DEPLOY.replace("\n", "\r\n"),
        DEPLOY.replace("\n", "\r\r\n"),
        DEPLOY.replace("  ", "\t"),
        DEPLOY.replace("\n", "  # why\n\n# more\n").rstrip(),
        re.sub(r'"(.*?)"', r"“\1”", DEPLOY).replace("->", "→"),
        re.sub(r"(?m)^  ", "", DEPLOY),
        DEPLOY.replace('flow deploy "Ship a service"', "Flow deploy: Ship a service"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    clean, flows = load(DEPLOY)["deploy"], load(saved)
    assert flows.problems == []
    assert flows["deploy"].instructions == clean.instructions
    assert flows["deploy"].description == clean.description


def test_a_folder_gives_every_flow_of_its_flow_files(tmp_path):
    (tmp_path / "b.flow").write_text("flow Two\n  say 2\nflow three\n  say 3")
    (tmp_path / "A.FLOW").write_text("flow one\n  say 1")
    for other in ("notes.txt", "._b.flow", "b.flow~"):
        (tmp_path / other).write_bytes(b"\xff")
    flows = load_flows(tmp_path)
    assert (list(flows), flows.problems) == (["one", "two", "three"], [])
    assert (flows["two"].name, flows["three"].line) == ("Two", 3)


def test_a_missing_path_or_one_with_no_flows_is_a_problem(tmp_path):
    assert "No such file" in str(load_flows(tmp_path / "nope").problems[0])
    assert "no flows here" in str(load_flows(tmp_path).problems[0])
    (tmp_path / "a.flow").touch()
    assert "no flows here" in str(load_flows(tmp_path / "a.flow").problems[0])


def test_no_flows():
    assert (dict(Flows()), Flows().problems, Flows().match("/deploy")) == ({}, [], None)


def test_every_bad_line_is_reported_and_only_sound_flows_can_start(load):
    flows = load('flow bad\n  sya "a"\n  if x\n    say "b\n  else\n    done\nflow good\n  say c')
    assert [problem.line for problem in flows.problems] == [2, 3, 4]
    assert str(flows.problems[0]) == "a.flow:2: 'sya' is not a built-in step. Did you mean say?"
    assert list(flows) == ["good"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("say hi", "before any flow"),
        ('flwo a "b"\n  say hi', "Did you mean flow?"),
        ('flow "Ship it"\n  say hi', "needs a name"),
        (f"flow {'a' * 33}\n  say hi", "up to 32"),
        ("flow a", "no steps"),
        ("flow a\n  say hi".encode("utf-16"), "Save the file as UTF-8"),
        ('flow a corn="0 9 * * *"\n  say hi', "Did you mean cron?"),
        ("flow a cron=0 9 * * * chat=slack:C1\n  say hi", "quotes"),
        ('flow a cron="0 25 * * *" chat=slack:C1\n  say hi', "bad hour"),
        ('flow a cron="0 9 * * * *" chat=slack:C1\n  say hi', "number of fields"),
        ('flow a cron="0 9 31 2 *" chat=slack:C1\n  say hi', "'0 9 31 2 *'"),
        ('flow a cron="0 9 * * *"\n  say hi', "needs a chat"),
        ('flow a cron="0 9 * * *" chat=C1\n  say hi', "not a chat id"),
        ('flow a cron="0 9 * * *" chat=slack:#ops\n  say hi', "not a chat id"),
        ('flow a cron="0 9 * * *" chat=slak:C1\n  say hi', "Did you mean slack?"),
        ('flow a cron="0 9 * * *" chat=slack:C1 tz=stockholm\n  say hi', "Europe/Stockholm?"),
        ('flow a cron="0 9 * * *" chat=slack:C1 tz=Europe\n  say hi', "no time zone"),
        ("flow a tz=UTC\n  say hi", "Add cron="),
    ],
)
def test_a_bad_file_or_header_gives_one_located_problem(load, source, words):
    flows = load(source)
    (problem,) = flows.problems
    assert str(problem).startswith("a.flow:1: ")
    assert words in str(problem)
    assert not flows


def test_a_header_gives_a_schedule(load):
    flows = load('flow up "Stand-up" cron="0 9 * * 1-5" tz=Asia/Tokyo chat=telegram:-10\n  say hi')
    assert flows["up"].schedule == Schedule("0 9 * * 1-5", "Asia/Tokyo", "telegram:-10")


def due(cron, after, count):
    schedule, zone = Schedule(cron, "Europe/Stockholm"), ZoneInfo("Europe/Stockholm")
    start = datetime.fromisoformat(after).timestamp()
    times = accumulate(range(count), lambda time, _: schedule.next_after(time), initial=start)
    return [f"{datetime.fromtimestamp(time, zone):%d %H:%M%z}" for time in times][1:]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * 1-5", "2027-03-26T08:59:59.9+01:00", ["26 09:00+0100", "29 09:00+0200"]),
        ("30 2 * * *", "2027-03-27T12:00+01:00", ["28 03:00+0200", "29 02:30+0200"]),
        ("30 2 * * *", "2027-10-30T12:00+02:00", ["31 02:30+0200", "01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+0100"]),
        (
            "0 * * * *",
            "2027-10-31T01:30+02:00",
            ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"],
        ),
    ],
)
def test_a_schedule_is_due_once_across_daylight_saving(cron, after, expected):
    assert due(cron, after, len(expected)) == expected


def test_text_after_a_quoted_description_is_reported(load):
    (problem,) = load('flow deploy "Deploy" a service\n  done').problems
    assert problem.suggestion == "Put the whole description inside the quotes."
