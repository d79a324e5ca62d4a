"""One person's data and authority never reach another person's run."""

import asyncio
import json
from datetime import UTC, datetime

import aiohttp
import pytest

from hellig import Agent, Instruction, Runtime
from tests.cli.conftest import command
from tests.http.conftest import TOKEN, port  # noqa: F401
from tests.world import Scripted

HOUR = 3600
IBAN = "SE4550000000058398257466"
on_one_platform = pytest.mark.parametrize("platform_name", ["slack"])
on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)

PAYMENT_FLOWS = """
flow by_ask "A"
  ask "Your IBAN?" -> iban
flow by_tool "T"
  tool find_iban -> iban
flow by_call "C"
  call clerk "Find it" -> iban
flow by_op "O"
  find var=iban
flow by_set "S"
  set iban shared
flow pay "P"
  say "Paying you at {iban}"
flow draft "D"
  call writer "Write" -> _text
"""


class PaymentRuntime(Runtime):
    def _op_find(self, var):
        self.scope[var] = IBAN


@pytest.fixture
async def agent_calls(world):
    """Serve the payment flows, and return the variables that each call of `writer` got."""
    calls = []

    def write_text(prompt, **variables):
        calls.append(variables)
        return "text"

    runtime = PaymentRuntime().register_tool("find_iban", lambda: IBAN)
    runtime.register_agent(Agent("clerk", runtime=lambda prompt: IBAN))
    runtime.register_agent(Agent("writer", runtime=write_text))
    await world.serve(PAYMENT_FLOWS, runtime, Scripted())
    return calls


async def test_an_answer_is_visible_only_to_later_runs_of_its_starter(world, agent_calls):
    await world.mention("ada", "by_ask")
    await world.reply("ada", IBAN)
    await world.restart()
    assert await world.mention("bob", "pay") == ["Paying you at {iban}"]
    await world.mention("bob", "draft")
    await world.mention("bob", "hello")
    assert len(agent_calls) == 1
    assert IBAN not in repr(agent_calls) + repr(world.bot.compiler.calls)
    assert "iban" not in world.bot.compiler.calls[-1][1]["variables"]
    assert await world.mention("ada", "pay") == [f"Paying you at {IBAN}"]
    assert await world.scope(world.platform.channel_id("ops")) == {"iban": IBAN}


@on_sqlite
@on_one_platform
@pytest.mark.parametrize("request_text", ["by_tool", "by_call", "by_op", f"by_ask iban={IBAN}"])
async def test_every_binding_except_set_belongs_to_the_starter(world, agent_calls, request_text):
    await world.mention("ada", request_text)
    assert await world.mention("bob", "pay") == ["Paying you at {iban}"]
    assert await world.mention("ada", "pay") == [f"Paying you at {IBAN}"]


@on_one_platform
async def test_the_later_of_a_shared_and_an_owned_write_wins(world, agent_calls):
    await world.mention("ada", "by_tool")
    await world.mention("bob", "by_set")
    assert await world.mention("ada", "pay") == ["Paying you at shared"]
    await world.mention("ada", "by_tool")
    assert await world.mention("ada", "pay") == [f"Paying you at {IBAN}"]
    assert await world.mention("bob", "pay") == ["Paying you at shared"]


@on_one_platform
async def test_a_run_without_a_starter_uses_only_shared_variables(world, agent_calls):
    chat = world.platform.channel_id("ops")
    await world.mention("ada", "by_tool")
    assert await world.do(world.bot.start("pay", chat=chat)) == ["Paying you at {iban}"]
    await world.do(world.bot.start("by_tool", chat=chat))
    assert await world.mention("bob", "pay") == [f"Paying you at {IBAN}"]


async def test_a_compilers_history_has_this_thread_and_the_senders_own_turns(world):
    compiler = Scripted()
    await world.serve(compiler=compiler)
    await world.mention("ada", "ada elsewhere")
    await world.mention("bob", "bob elsewhere")
    await world.mention("ada", "ada here")
    await world.reply("bob", "bob here", mention=True)
    history = compiler.calls[-1][1]["history"]
    requests = [entry["content"] for entry in history if entry["role"] == "user"]
    assert requests == ["bob elsewhere", "ada here"]
    assert "ada elsewhere" not in repr(history)


APPROVAL_STEPS = {
    "by": 'ask "Pay {amount}?" choices=Approve,Deny by=finance -> verdict\n  tool pay sum={amount}',
    "approve": "tool guarded_pay sum={amount}",
}


@on_sqlite
@on_one_platform
@pytest.mark.parametrize("approval", APPROVAL_STEPS)
@pytest.mark.parametrize("trigger", ["code", "http", "schedule"])
async def test_a_requester_cannot_approve_a_run_without_a_starter(world, port, trigger, approval):  # noqa: F811
    payments, chat = [], world.platform.channel_id("ops")
    due = datetime.fromtimestamp(world.clock.now() + HOUR, UTC)
    flows = (
        f'flow claim "C" cron="{due.minute} {due.hour} * * *" tz=UTC chat={chat}\n'
        f'  ask "Amount?" -> amount\n  {APPROVAL_STEPS[approval]}'
    )
    runtime = Runtime().register_tool("pay", lambda sum: payments.append(sum))
    runtime.register_tool("guarded_pay", lambda sum: payments.append(sum), approve="finance")
    settings = {"HELLIG_HTTP": str(port), "HELLIG_HTTP_TOKEN": TOKEN}
    await world.serve(flows, runtime, roles={"finance": ["fay", "fin"]}, env=settings)
    await world.settle()
    if trigger == "code":
        await world.bot.start("claim", chat=chat)
    elif trigger == "http":
        url, headers = f"http://127.0.0.1:{port}/flows/claim", {"Authorization": f"Bearer {TOKEN}"}
        async with aiohttp.request("POST", url, json={"chat": chat}, headers=headers) as response:
            assert response.status == 202
    else:
        world.clock.advance(HOUR)
    await world.until(lambda: world.texts == ["Amount?"])
    await world.settle()
    await world.reply("fay", "900")
    question = world.last
    await world.restart()
    await world.click("fay", question, "Approve")
    await world.reply("fay", "Approve", to=question)
    assert payments == []
    assert question.notified == {"fin"}
    await world.click("fin", question, "Approve")
    assert payments == ["900"]


@on_sqlite
@on_one_platform
@pytest.mark.parametrize(
    "steps",
    [
        "tool charge pin={_pin}",
        'tool charge pin="PIN {_pin}"',
        "set copy {_pin}\n  tool charge pin={copy}",
        "tool guarded_charge pin={_pin}",
        "tool failing_charge pin={_pin}",
    ],
)
async def test_a_private_answer_is_masked_in_the_audit_trail(world, monkeypatch, tmp_path, steps):
    received = []

    def charge(pin):
        received.append(pin)

    def failing_charge(pin):
        received.append(pin)
        raise ValueError(f"pin={pin} was declined")

    runtime = Runtime().register_tool("charge", charge)
    runtime.register_tool("guarded_charge", charge, approve="starter")
    runtime.register_tool("failing_charge", failing_charge)
    await world.serve(f'flow pay "P"\n  ask "PIN?" -> _pin\n  {steps}', runtime)
    await world.dm("ada", "pay")
    await world.dm("ada", "sesame-4417")
    if world.last.buttons:
        await world.click("ada", world.last, "Approve")
    assert [pin.removeprefix("PIN ") for pin in received] == ["sesame-4417"]
    monkeypatch.chdir(tmp_path)
    audit = await asyncio.to_thread(command, "audit", "--json", HELLIG_STORE=world.store_url)
    assert any(entry["name"].endswith("charge") for entry in json.loads(audit.stdout))
    assert "sesame" not in audit.stdout


@on_sqlite
async def test_a_message_that_holds_a_credential_is_refused(world):
    token = world.platform.env[f"{world.platform.name.upper()}_BOT_TOKEN"]
    saved, compiler = [], Scripted(go=[Instruction.ask("Note?", "note")])
    compiler.programs["go"].append(Instruction.tool("save", note="{note}"))
    runtime = Runtime().register_tool("save", lambda note: saved.append(note))
    await world.serve(runtime=runtime, compiler=compiler)
    (request_notice,) = await world.dm("ada", f"remember {token}")
    assert compiler.calls == []
    await world.dm("ada", "go")
    (answer_notice,) = await world.dm("ada", f"the token is {token}")
    assert saved == []
    assert answer_notice == request_notice
    assert token not in answer_notice
    await world.dm("ada", "no token")
    assert saved == ["no token"]
