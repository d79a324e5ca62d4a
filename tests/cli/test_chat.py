import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

from hellig.chat import markdown
from hellig.cli.terminal.rendering import render
from tests.cli.conftest import HELLIG, command, process, until, write
from tests.examples.conftest import EXAMPLES


def chat(*lines, app="app.py", **env):
    done = process("chat", app, input="".join(f"{line}\n" for line in lines), **env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def assert_in_order(output, *texts):
    assert re.search(".*".join(map(re.escape, texts)), output, re.DOTALL), output


def test_piped_input_gets_the_posts_and_nothing_else():
    shown = chat("\ufeffintro\r", "", "*Åsa* [a](b) \x1b[2J\r", "2")
    assert shown == "Name?\nCity?\n  1. Lund\n  2. Oslo\nHello *Åsa* [a](b) \\x1b[2J of Oslo\n"


def test_a_form_is_asked_field_by_field():
    write("r.pdf", "%PDF")
    lines = "expense", "taxi", "back", "bus", "1", "skip", "/attach r.pdf"
    shown = chat(*lines, app=str(EXAMPLES / "app.py"))
    assert_in_order(shown, "Send back", "Current value: taxi", "claims 1.00 for bus (Operations)")


def test_a_question_waits_for_the_next_session_in_a_store_of_its_own():
    write("data/live.db", "the production store")
    assert chat("deploy", HELLIG_STORE="data/live.db") == "Which service?\n"
    again = chat("api", HELLIG_STORE="data/live.db")
    assert again.index("Which service?") < again.index("Deploy api?")
    last = chat("/as release 1", HELLIG_STORE="data/live.db")
    assert last.index("Deploy api?\n  1. Approve") < last.index("api is live")
    assert Path("data/live.db").read_text() == "the production store"
    assert Path("data/live-chat.db").exists()


def test_a_waiting_question_looks_the_same_after_a_restart():
    write("all.flow", 'flow hi\n  ask "Name?" -> name\n  ask "**Why**, {name}?" -> why\n')
    assert chat("hi", "*Åsa*").endswith("Why, *Åsa*?\n")
    assert chat().endswith("\nWhy, *Åsa*?\n")


def test_only_someone_who_plays_the_role_can_answer_for_it():
    shown = chat(
        *("deploy service=api", "Approve", "/as nobody", "/AS Release", "/whoami", "Approve"),
        *("/as", "/whoami", "/quit", "intro"),
    )
    steps = [
        "type: /as release",
        "You started this",
        "There is no role nobody. The app's roles: release.",
        "You are terminal:release",
        "api is live",
        "You are terminal:you",
    ]
    assert sorted(steps, key=shown.index) == steps
    assert "Name?" not in shown


def test_files_go_both_ways_and_overwrite_nothing():
    write("my note.txt", "quiet")
    shown = chat("shout", "/attach gone.txt", "/attach my note.txt", "shout", "'my note.txt'")
    assert "Cannot read the file 'gone.txt'" in shown
    saved = {path.name: path.read_text() for path in Path("hellig-files").iterdir()}
    assert saved == {"_my note.txt": "QUIET", "_my note-2.txt": "QUIET"}


def test_people_approve_in_their_dms_across_sessions():
    app = EXAMPLES / "access.py"
    first = chat("access", "2", "/as slack:U9 1", "/as security Approve", app=app)
    assert_in_order(first, "[DM with slack:U9]", "type: /as slack:U9", "[#chat]", "1 of 2")
    second = chat("/as slack:U3", "Approve", "/as", "/status", "access", app=app)
    assert_in_order(
        second,
        *("Still waiting", "[DM with slack:U3]", "grant terminal:you prod-db", "[#chat]"),
        *("sleeping", "Which system?"),  # The sleeping run does not block another start.
    )


def test_a_roles_first_member_can_be_played_by_id():
    lines = "access", "2", "/as slack:U9 1", "/as slack:U1 Approve", "/as slack:U2 Approve"
    assert_in_order(chat(*lines, app=EXAMPLES / "access.py"), "1 of 2", "grant terminal:you")


def test_a_trigger_and_a_signal_drive_a_post_that_is_edited():
    output = chat(
        *(
            "/trigger nope",
            "/signal resolved 7",
            "/trigger incident alert_id=7 summary='Disk full'",
        ),
        *("/as oncall 1", "/signal resolved key=7 value=[1,2]"),
        app=EXAMPLES / "incident.py",
    )
    assert_in_order(
        output,
        *("There is no flow 'nope'", "Type /signal NAME", "[DM with oncall]"),
        *("(edited) Disk full: acknowledged by oncall", "(edited) Disk full: resolved ([1, 2])"),
    )


def test_a_line_can_go_to_any_chat_on_any_platform():
    output = chat(
        *("/as telegram:5", "support", "It is broken", "/as slack:U1 /in slack:C123 Try again"),
        *("/in slack:U1 hello", "/as irc:1", "/in slack:C123", "close"),
        app=EXAMPLES / "relay.py",
    )
    assert_in_order(
        output,
        *("[#slack:C123]\ntelegram:5: It is broken", "[DM with telegram:5]\nslack:U1: Try again"),
        *("That is someone's DM", "irc:1 must start with one of: terminal, slack", "is closed"),
    )


def test_your_own_dm_is_another_chat():
    output = chat("intro", "/in dm intro", "In private", "1", "In the channel", "2")
    assert_in_order(output, "[DM with you]", "In private of Lund", "[#chat]", "channel of Oslo")


def test_runs_names_the_store_of_the_terminal():
    chat("intro")
    hint = "For what `hellig chat` stored, set HELLIG_STORE=hellig-chat.db."
    assert hint in command("runs").stderr
    assert command("store", "copy", "hellig-chat.db", "hellig.db").exit_code == 0
    assert hint in command("runs").stderr
    listed = command("runs", HELLIG_STORE="hellig-chat.db")
    assert ("intro" in listed.stdout, listed.stderr) == (True, "")


def test_markdown_is_laid_out_and_a_link_shows_its_address():
    text = render(markdown.parse("# Hi\n\n- **a**\n- [b](https://example.com)\n\n> c\n> d"))
    assert text.plain == "Hi\n\n• a\n• b (https://example.com)\n\n│ c\n│ d"
    bold = [text.plain[start:end] for start, end, style in text.spans if "bold" in str(style)]
    assert bold == ["Hi", "a"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
async def test_at_a_terminal_replies_stream_and_a_slow_tool_can_be_cancelled():
    ours, theirs = os.openpty()
    screen = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    child = await asyncio.create_subprocess_exec(
        *HELLIG, "chat", stdin=theirs, stdout=theirs, stderr=theirs, env=env
    )

    async def answer(keys, *expected):
        screen.clear()
        os.write(ours, keys)
        await until(lambda: all(text in screen for text in expected))

    try:
        await until(lambda: b"you>" in screen)
        await answer(b"slox\x7fw\r", b"working")
        await answer(b"/cancel\r", b"Cancelled.")
        await answer(b"write\r", b"First half,")
        Path("release").touch()
        await answer(b"", b"First half, second half.", b"you>")
        os.write(ours, b"/quit\r")
        assert await child.wait() == 0
        assert os.get_blocking(theirs)  # Or the next program's reads and writes would fail.
    finally:
        if child.returncode is None:
            child.kill()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
