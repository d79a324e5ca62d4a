"""`runs`, `audit`, `forget` and `store copy`."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import command, process, write


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "hellig.db"


@pytest.fixture
def store(saved):
    """A store with a finished deploy, a failed run, and a deploy that waits for approval."""
    if not saved.exists():
        lines = "deploy service=api\n/as release Approve\nboom\ndeploy service=web\x1b[2J\n"
        assert process("chat", input=lines).returncode == 0
        shutil.move("hellig-chat.db", saved)
    shutil.copy(saved, "hellig.db")


def listed(*arguments, **env):
    _, *rows = command("runs", *arguments, **env).output.splitlines()
    return {row.split()[1]: row.split()[0] for row in rows}


def test_runs_are_listed_shown_and_cancelled(store):
    runs = listed()
    assert list(runs) == ["waiting", "failed"]
    assert listed("app.py") == listed("list", "app.py") == runs
    shown = command("runs", "show", runs["waiting"], "app.py").output
    (position,) = [line for line in shown.splitlines() if line.startswith(">")]
    assert 'ask "Deploy {service}?"' in position
    assert "web\\x1b[2J" in shown
    assert ">   1  tool boom" in command("runs", "show", runs["failed"]).output

    assert command("runs", "cancel", runs["waiting"]).exit_code == 0
    assert list(listed()) == ["failed"]
    assert command("runs", "cancel", runs["waiting"]).exit_code == 1
    assert "There is no run abc" in command("runs", "show", "abc").output


def test_the_audit_trail_says_who_approved_and_what_ran(store):
    entries = json.loads(command("audit", "--json").output)
    assert [(e["event"], e["person"], e["name"]) for e in entries[1:3]] == [
        ("question answered", "terminal:release", "release"),
        ("tool started", "terminal:you", "deploy"),
    ]
    table = command("audit", "app.py").output
    assert len(table.splitlines()) == len(entries) + 1
    assert "\x1b" not in table
    assert len(json.loads(command("audit", "--json", "--run", entries[0]["run"]).output)) == 4
    assert command("audit", "--json", "--chat", "slack:C1").output == "[]\n"


def test_the_audit_trail_has_the_words_of_a_question_without_buttons():
    write("all.flow", 'flow budget\n  ask "How much?" by=release -> amount\n')
    assert process("chat", input="budget\n/as release 40\n").returncode == 0
    entries = json.loads(command("audit", "--json", HELLIG_STORE="hellig-chat.db").output)
    assert [entry["detail"] for entry in entries] == ["How much?", "How much? 40"]


def test_a_forgotten_chat_leaves_no_trace(store):
    assert b"service=web" in Path("hellig.db").read_bytes()
    assert "not a chat id" in command("forget", "chat").output
    assert command("forget", "Terminal:chat").exit_code == 0
    assert not any(b"service=web" in path.read_bytes() for path in Path().glob("hellig.db*"))
    assert "Nothing is stored" in command("forget", "terminal:chat").output


def test_a_copy_has_the_waiting_runs(store):
    assert "Copied" in command("store", "copy", "hellig.db", "backup.db").output
    assert listed(HELLIG_STORE="backup.db") == listed()
    assert "already exists" in command("store", "copy", "hellig.db", "backup.db").output


@pytest.mark.parametrize("name", ["serve", "chat", "doctor", "runs"])
def test_a_connection_string_is_neither_shown_nor_made_a_file(name):
    done = process(name, input="", HELLIG_STORE="host=127.0.0.1 dbname=bots password=hush")
    assert (done.returncode, "Write it as a URL" in done.stderr) == (1, True)
    assert "hush" not in done.stdout + done.stderr + str(list(Path().iterdir()))


@pytest.mark.parametrize("arguments", [["runs"], ["audit"], ["forget", "slack:C1"]])
def test_a_missing_store_is_not_created(arguments):
    done = command(*arguments)
    assert done.exit_code == 1
    assert "There is no store at hellig.db" in done.output
    assert not os.path.exists("hellig.db")
