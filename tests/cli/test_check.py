"""Loading an app, `check` and `init`."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import command, write


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "app.py has no `bot`. Add a line"),
        ("from hellig import Bot\nmine = Bot()", "Rename `mine` to `bot`"),
        ("bot = 1", "has the type int, not hellig.Bot"),
        ("x = 1\ndef (", "app.py:2: SyntaxError"),
        ("import json\n\njson.loads('{')", "app.py:3: JSONDecodeError"),
        ("import helpers", "helpers.py:2: ZeroDivisionError"),
        ("import sys\nsys.exit(0)", "app.py:2: SystemExit"),
        ("from hellig import Bot\nbot = Bot(roles={'a': 'b'})", "app.py:2: The role a must be"),
    ],
)
def test_a_broken_app_gives_one_line_with_its_place(source, message):
    write("app.py", source)
    write("helpers.py", "x = 0\n1 / x")
    done = command("check")
    (line,) = done.output.splitlines()
    assert done.exit_code == 1
    assert message in line


@pytest.mark.parametrize(
    ("app", "message"), [("no.py", "no file no.py"), ("all.flow", "flow file")]
)
def test_the_app_must_be_a_python_file(app, message):
    done = command("check", app)
    assert done.exit_code == 1
    assert message in done.output


@pytest.mark.parametrize("name", ["app.py", "json.py", "my.bot.py"])
def test_an_app_elsewhere_finds_its_modules_and_flows_and_sees_dot_env(name):
    write(".env", "FLOWS=flows")
    write("bot/helpers.py", "import os\nFLOWS = os.environ['FLOWS']")
    write(f"bot/{name}", "import hellig, helpers\nbot = hellig.Bot(flows=helpers.FLOWS)")
    write("bot/flows/a.flow", 'flow alert "Tell us"\n  say "{host} is down"')
    assert command("check", f"bot/{name}").output.splitlines() == [
        "alert: Tell us",
        "  inputs, from the chat's variables or bot.start: host",
        "No problems in 1 flow.",
    ]


def test_every_mistake_is_reported():
    write("all.flow", 'flow a\n  sya "Hi"\nflow b\n  tool deplyo')
    done = command("check")
    first, second, total = done.output.splitlines()
    assert done.exit_code == 1
    assert first.startswith("all.flow:2:")
    assert "say" in first
    assert second.startswith("all.flow:4:")
    assert "deploy" in second
    assert total == "Found 2 problems."


def test_each_flow_gets_a_diagram():
    assert command("check", "--diagram").output.count("```mermaid\nflowchart TD") == 6


def test_a_new_project_passes_its_check_and_its_own_tests():
    assert command("init", "new/bot").exit_code == 0
    assert command("check", "new/bot").exit_code == 0
    tests = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd="new/bot", capture_output=True, text=True
    )
    assert "2 passed" in tests.stdout


def test_init_overwrites_nothing():
    before = {path: path.read_text() for path in Path().iterdir()}
    refused = command("init", ".")
    assert refused.exit_code == 1
    assert "app.py" in refused.output
    assert {path: path.read_text() for path in Path().iterdir()} == before

    write("repo/.gitignore", "mine")
    assert command("init", "repo").exit_code == 0
    assert Path("repo/.gitignore").read_text() == "mine"


def test_init_explains_a_folder_that_it_cannot_make():
    done = command("init", "app.py/bot")
    assert done.exit_code == 1
    assert "Cannot write" in done.output
