"""`hellig dev` over HTTP. tests/browser drives its page."""

import contextlib
import html
import re
import socket
import subprocess
import sys
import time

import httpx

from tests.cli.conftest import process
from tests.cli.dev_server import replace_text, run_dev_server, write_project
from tests.fakes import openai

ADA, BOB = "slack:ada", "slack:U1"
MODEL_APP = """
from hellig import Bot, Runtime
from hellig.llm import OpenAICompiler, openai_agent

runtime = Runtime().register_tool("weather", lambda city: f"Sunny in {city}")
runtime.register_agent(openai_agent("writer", "Be brief.", tools=["weather"]))
bot = Bot(runtime, OpenAICompiler(runtime, agents=["writer"]), flows="all.flow")
"""


class Page:
    def __init__(self, http):
        self.http = http

    def wait_for(self, pattern):
        deadline = time.monotonic() + 20
        while not (match := re.search(pattern, source := self.http.get("/").text, re.DOTALL)):
            assert time.monotonic() < deadline, html.unescape(re.sub(r"<[^>]*>|\s+", " ", source))
            time.sleep(0.05)
        return match

    def post(self, action, files=None, **fields):
        fields["csrf"] = self.wait_for(r'name="csrf" value="(\w+)"')[1]
        return self.http.post(f"/actions/{action}", data=fields, files=files)

    def act(self, action, **fields):
        response = self.post(action, **fields)
        assert response.status_code == 303, response.text

    def find_post_id(self, text):
        return self.wait_for(rf'<article[^>]*/(\d+)">(?:(?!</article>).)*{text}')[1]

    def run_copied_test(self, directory):
        (directory / "test_copied.py").write_text(source := self.http.get("/test").text)
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:langsmith_plugin"]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert "1 passed" in result.stdout, source + result.stdout
        return source


@contextlib.contextmanager
def open_playground(directory, **environment):
    with run_dev_server(directory, **environment) as server:
        url = httpx.URL(server.read_url())
        with httpx.Client(base_url=url.copy_with(query=None), trust_env=False, timeout=20) as http:
            assert http.get(url).status_code == 303
            http.server, http.first_url = server, url
            yield Page(http)


def test_only_the_holder_of_the_link_can_act(project):
    write_project(project)
    with open_playground(project) as page, httpx.Client(trust_env=False) as stranger:
        http, form = page.http, {"person": ADA, "text": "/greet"}
        assert stranger.get(http.first_url).status_code == 401
        for path in ("/", "/test", "/files/1", "/console/", "/console/audit"):
            assert stranger.get(http.base_url.join(path)).status_code == 401
        assert stranger.get(http.server.read_url(), follow_redirects=True).status_code == 200
        assert http.post("/actions/message", data=form).status_code == 403
        form["csrf"] = page.wait_for(r'name="csrf" value="(\w+)"')[1]
        for header in (
            {"Host": f"rebound.invalid:{http.base_url.port}"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert http.post("/actions/message", data=form, headers=header).status_code == 403
            assert http.get("/console/", headers=header).status_code == 403
        page.wait_for("No run yet")
        for action, fields, hint in [
            ("message", {"person": ADA}, "Type a message"),
            ("message", {"person": "slack:X", "text": "a"}, "not in the playground"),
            ("click", {"person": ADA, "post": "9"}, "not a post"),
            ("person", {"name": "Ada"}, "already here"),
            ("person", {"name": "Eve", "person": "U1"}, "not a person id"),
            ("role", {"person": ADA, "role": "chef"}, "no role"),
            ("advance", {"duration": "soon"}, "not a duration"),
            ("advance", {"duration": "9999d"}, "at most 366"),
            ("signal", {"name": "built", "value": "{"}, "not valid JSON"),
            ("start", {"flow": "greet", "values": "[]"}, "an object"),
            ("start", {"flow": "greet", "values": '{"x": 1}'}, "cannot be started"),
        ]:
            response = page.post(action, **fields)
            assert (response.status_code, hint in response.text) == (400, True), response.text
        assert "chat.start" not in http.get("/test").text
    assert not list(project.glob("*.db"))


def test_a_conversation_becomes_a_passing_test(project):
    write_project(project)
    with open_playground(project) as page:
        page.act("message", person=ADA, channel="general", text="/deploy")
        page.act("message", person=ADA, post=page.find_post_id("Which service"), text='a "b" \\ é')
        approval = page.find_post_id("Approve")
        page.act("click", person=ADA, post=approval, index=0)
        page.wait_for("only visible to Ada")
        page.act("person", name="Åsa 2", person="telegram:7", role="admin")
        page.act("message", person="telegram:7", text="/shout")
        page.find_post_id(r"File\?")
        page.act("message", person="telegram:7", files={"file": ("a.txt", b"<b>hi")})
        download = page.http.get(f"/files/{page.find_post_id('loud.html')}")
        assert (download.content, download.headers["Content-Type"]) == (
            b"<B>HI",
            "application/octet-stream",
        )
        for text, reply in ("/travel", "City"), ("Oslo", "Nights"), ("3", "3 nights in Oslo"):
            page.act("message", person=BOB, text=text)
            page.find_post_id(reply)
        page.act("restart")
        page.act("click", person=BOB, post=approval, index=0)
        page.find_post_id("Deploying")
        page.act("signal", name="built", key="main", value="v2")
        page.wait_for("v2 is live")
        page.act("advance", duration="1h30m")
        page.act("skip")
        page.find_post_id("Monitoring has ended")
        page.act("start", flow="remind", chat="slack:C1")
        page.find_post_id("Happy new year")
        source = page.run_copied_test(project)
        for text in ("v2 is live.", "Monitoring has ended.", "Happy new year."):
            assert re.search(rf"chat\.expect\(.*{text}", source), source
        assert page.http.get("/test").text == source  # Saving the test reloaded nothing.
        page.act("clear")
        page.wait_for("Åsa 2.*No run yet")


def test_a_save_keeps_waiting_runs_and_an_error_is_recoverable(project):
    write_project(project)
    app, greetings = project / "app.py", project / "greetings.py"
    replace_text(app, "import asyncio", "import asyncio(")
    with open_playground(project) as page:
        page.wait_for("app.py:1: SyntaxError")
        assert page.http.get("/console/").status_code == 503
        replace_text(app, "import asyncio(", "import asyncio")
        page.act("message", person=BOB, text="/greet")
        page.act("message", person=BOB, text="Bob")
        page.wait_for("Hello, Bob")
        page.act("message", person=ADA, text="/greet")
        highlighted = r'data-line="(\d+)" aria-current="step">\s*name = await'
        line_number = int(page.wait_for(highlighted)[1])
        greetings.write_text("GREETING = 1 / 0")
        page.wait_for("previous code is still running.*greetings.py:1: ZeroDivisionError")
        greetings.write_text('GREETING = "Howdy"')
        replace_text(app, "import asyncio", "\n\nimport asyncio")
        assert int(page.wait_for(f"app.py:{line_number + 2}<.*{highlighted}")[1]) == line_number + 2
        page.act("message", person=ADA, text="Ada")
        assert "did not load" not in page.wait_for("Howdy, Ada").string
        source = page.run_copied_test(project)
        assert ("Howdy, Ada." in source, "Hello" in source) == (True, False)


def test_model_replies_are_scripted_and_flow_files_reload(project):
    (project / "app.py").write_text(MODEL_APP)
    (project / "all.flow").write_text('flow intro\n  say "Hi"\n  ask "Name?" -> name\n')
    with openai.FakeOpenAI() as model, open_playground(project, **model.env) as page:
        page.act("message", person=ADA, text="/intro")
        page.wait_for("all.flow:3")
        replace_text(project / "all.flow", "Name?", "Who?")
        page.wait_for(r"Stored program, line 2")
        page.act("clear")
        steps = (
            ("call", {"agent": "writer", "prompt": "Oslo?", "var": "a"}),
            ("say", {"text": "{a}"}),
        )
        model.will(openai.plan(*steps), openai.calls(("weather", '{"city": "Oslo"}')), "Go out.")
        page.act("message", person=ADA, text="How is Oslo?")
        page.wait_for(r'data-status="done"')
        assert 'chat.expect("Go out."' in page.run_copied_test(project)


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = process("dev", "--port", str(listener.getsockname()[1]))
    assert (result.returncode, "--port 0" in result.stderr) == (1, True)
