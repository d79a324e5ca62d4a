"""The playground and the console in Chromium."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.cli.dev_server import replace_text, run_dev_server, write_project
from tests.http.conftest import port  # noqa: F401

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1">'
TOKEN = "loopback-console-token-0123456789"
HOST_APP = """
from contextlib import asynccontextmanager

from fastapi import FastAPI

from app import bot
from tests.fakes.slack import FakeSlack


@asynccontextmanager
async def lifespan(app):
    async with FakeSlack() as slack, bot.run_in_background(slack.env | SETTINGS):
        await bot.start("greet", chat=slack.dm_id("ada"))
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/internal/bot", bot.create_asgi_app())
"""


@pytest.fixture
def playground(page, tmp_path):
    write_project(tmp_path)
    with run_dev_server(tmp_path) as server:
        page.goto(server.read_url())
        yield page


def get_person(page, name):
    return page.get_by_role("region", name=name, exact=True)


def send_message(person, text, placeholder="Message the bot"):
    person.get_by_placeholder(placeholder).last.fill(text)
    person.page.keyboard.press("Enter")


def submit_dialog(page, button, **fields):
    page.get_by_role("button", name=button).click()
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        dialog.get_by_label(label).fill(value)
    dialog.get_by_role("button").last.click()
    expect(dialog).to_be_hidden()


def test_an_approval_across_people_time_and_a_reload(playground, tmp_path):
    page, ada, eve = playground, get_person(playground, "Ada"), get_person(playground, "Eve")
    send_message(ada, "/deploy", "Message #general")
    expect(page.locator(".source [aria-current]")).to_contain_text("Which service?")
    ada.get_by_placeholder("Message the bot").fill("an unsent draft")
    send_message(ada, MARKUP, "Reply in thread")
    expect(ada.locator(".bold")).to_have_text(MARKUP)
    submit_dialog(page, "Add person", Name="Eve")
    page.get_by_role("button", name="Give Eve a role").click()
    page.get_by_role("button", name="release").click()
    replace_text(tmp_path / "app.py", "import asyncio", "import asyncio(")
    expect(page.locator("#load-error")).to_contain_text("app.py:1: SyntaxError")
    replace_text(tmp_path / "app.py", "import asyncio(", "import asyncio")
    expect(page.locator("#load-error")).to_be_hidden()
    page.get_by_role("button", name="Restart engine").click()
    eve.get_by_role("button", name="Approve").press("Enter")
    expect(ada).to_contain_text("Deploying")
    submit_dialog(page, "Send signal", Name="built", Key="main", Value="v2")
    expect(ada).to_contain_text("v2 is live.")
    expect(ada).not_to_contain_text("Deploying")
    page.get_by_role("button", name="Skip to next timer 4 h").click()
    expect(ada).to_contain_text("Monitoring has ended.")
    expect(ada.get_by_placeholder("Message the bot")).to_have_value("an unsent draft")
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("button", name="Copy as test").click()
    expect(page.get_by_role("alert")).to_have_text("Copied to the clipboard.")
    assert 'eve.clicks("Approve")' in page.evaluate("navigator.clipboard.readText()")


def test_streams_files_forms_and_schedules(playground, tmp_path):
    page, ada, bob = playground, get_person(playground, "Ada"), get_person(playground, "Bob")
    send_message(ada, "/story")
    expect(ada.locator(".streaming")).to_contain_text("First half,")
    (tmp_path / "release").touch()
    expect(ada).to_contain_text("First half, second half.")
    expect(ada.locator(".streaming")).to_have_count(0)
    expect(bob).not_to_contain_text("First half")
    send_message(bob, "/shout")
    expect(bob).to_contain_text("File?")
    upload = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"quiet"}
    bob.get_by_label("Attach a file").last.set_input_files(upload)
    with page.expect_download() as download:
        bob.get_by_role("link", name="loud.html").click()
    assert download.value.path().read_bytes() == b"QUIET"
    for text, reply in ("/travel", "City"), ("Oslo", "Nights"), ("3", "3 nights in Oslo."):
        send_message(ada, text)
        expect(ada).to_contain_text(reply)
    submit_dialog(page, "Fire schedule")
    expect(bob).to_contain_text("Happy new year.")
    page.get_by_label("Duration").fill("soon")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not a duration")


def test_the_console_updates_live_and_fits_a_phone(playground):
    page = playground.context.new_page()
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{playground.url}console/")
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(f"{playground.url}console/?status=failed")
    page.get_by_label("Chat").fill("half typed")
    send_message(get_person(playground, "Ada"), "/publish")
    expect(page.get_by_role("table")).to_contain_text("the registry is down")
    expect(page.get_by_label("Chat")).to_have_value("half typed")
    page.get_by_role("link", name="publish").click()
    expect(page.get_by_label("Traceback")).to_contain_text("in publish")
    expect(page.get_by_label("Frames")).to_contain_text("in fail_once")
    run_url = page.url
    for url in (
        run_url,
        *(f"{playground.url}console/{p}" for p in ("..", "", "flows", "audit", "health")),
    ):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, url
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.goto(run_url)
    submit_dialog(page, "Retry run")
    expect(page.get_by_role("heading", level=1)).to_have_text("publish done")


def test_a_mounted_console_works_by_keyboard(page, tmp_path, port, pytestconfig):  # noqa: F811
    write_project(tmp_path)
    settings = {"HELLIG_CONSOLE_TOKEN": TOKEN}
    (tmp_path / "host.py").write_text(f"SETTINGS = {settings}\n{HOST_APP}")
    command = [sys.executable, "-m", "uvicorn", "host:app", f"--port={port}", "--no-access-log"]
    paths = [str(pytestconfig.rootpath), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as host:
        try:
            assert any(b"Uvicorn running" in line for line in host.stderr)
            page.goto(url := f"http://127.0.0.1:{port}/internal/bot/console/?flow=greet")
            page.get_by_label("Token").fill(TOKEN)
            page.keyboard.press("Enter")
            page.get_by_role("link", name="greet").wait_for()
            assert page.url == url
            page.get_by_role("link", name="greet").press("Enter")
            page.get_by_role("button", name="Cancel run").press("Enter")
            expect(page.get_by_role("button", name="Go back")).to_be_focused()
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_have_text("greet cancelled")
            page.get_by_role("link", name="Audit trail").press("Enter")
            expect(page.get_by_role("table")).to_contain_text("console")
        finally:
            host.terminate()
    expect(page.get_by_role("status")).to_contain_text("not responding")
