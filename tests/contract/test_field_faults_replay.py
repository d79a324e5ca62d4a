"""Replay and redeploys pass the recorded values to tools, or execute nothing."""

import dataclasses
import uuid

import pydantic
import pytest

from hellig import Instruction, Runtime, current_run
from tests.world import Scripted

INVOICE_FLOW = """
flow pay "P"
  tool find_invoice -> invoice
  ask "Pay it?" -> sure
  tool pay_invoice invoice={invoice}
  say "Paid."
"""


@pytest.fixture
def platform_name():
    """These rules do not depend on the platform."""
    return "slack"


async def deploy_invoice_class(world, payments, fields, values):
    """Serve a version of the app whose `Invoice` has `fields`, replacing any running version."""
    invoice_class = dataclasses.make_dataclass("Invoice", fields, slots=True, module=__name__)

    def find_invoice() -> invoice_class:
        return invoice_class(*values)

    def pay_invoice(invoice: invoice_class):
        payments.append(dataclasses.asdict(invoice))

    runtime = Runtime().register_tool("find_invoice", find_invoice)
    await world.stop()
    await world.serve(INVOICE_FLOW, runtime.register_tool("pay_invoice", pay_invoice))
    await world.settle()


ORIGINAL_FIELDS = [("number", int), ("amount", int)]


@pytest.mark.parametrize(
    "changed_fields",
    [
        [("number", int), ("total", int, 0)],
        [("number", int), ("amount", int), ("currency", str)],
        [("number", int), ("amount", list[int])],
    ],
    ids=["renamed", "added", "retyped"],
)
async def test_a_changed_class_suspends_a_run_until_a_rollback(world, caplog, changed_fields):
    payments = []
    await deploy_invoice_class(world, payments, ORIGINAL_FIELDS, (7, 500))
    await world.dm("ada", "pay")
    await deploy_invoice_class(world, payments, changed_fields, ())
    await world.dm("ada", "yes")
    assert payments == []
    assert len(world.texts) == 2
    assert "variable invoice" in world.texts[1] + caplog.text
    await deploy_invoice_class(world, payments, ORIGINAL_FIELDS, ())
    assert payments == [{"number": 7, "amount": 500}]
    assert world.last.text == "Paid."


async def test_reordered_fields_and_a_new_default_apply_to_a_waiting_run(world):
    payments = []
    await deploy_invoice_class(world, payments, ORIGINAL_FIELDS, (7, 500))
    await world.dm("ada", "pay")
    new_fields = [("amount", int), ("number", int), ("currency", str, "SEK")]
    await deploy_invoice_class(world, payments, new_fields, ())
    assert await world.dm("ada", "yes") == ["Paid."]
    assert payments == [{"number": 7, "amount": 500, "currency": "SEK"}]


class Transfer(pydantic.BaseModel):
    amount: int
    reference: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


SEND_STEP = Instruction.tool("send", transfer='{"amount": 500}')


class TransferRuntime(Runtime):
    def _op_transfer(self):
        self.execute(SEND_STEP)
        self.io.ask("Note?")


@pytest.mark.parametrize("approve", [None, "finance"])
@pytest.mark.parametrize("request_text", ["step", "op"])
async def test_a_generated_default_is_converted_once(world, approve, request_text):
    transfers = []

    def send(transfer: Transfer):
        transfers.append(transfer)

    compiler = Scripted(
        step=[SEND_STEP, Instruction.ask("Note?", "note"), Instruction.say("Sent.")],
        op=[Instruction("transfer"), Instruction.say("Sent.")],
    )
    runtime = TransferRuntime().register_tool("send", send, approve=approve)
    await world.serve(runtime=runtime, compiler=compiler, roles={"finance": ["fin"]})
    await world.mention("ada", request_text)
    if approve:
        question = world.last
        await world.restart()
        await world.click("fin", question, "Approve")
        assert [str(transfer.reference) in question.text for transfer in transfers] == [True]
    await world.restart()
    assert await world.reply("ada", "rent") == ["Sent."]
    assert [transfer.amount for transfer in transfers] == [500]


class ReviewRuntime(Runtime):
    def _op_review(self):
        approvers = []
        for stage in ("First", "Second"):
            self.execute(Instruction.ask(f"{stage}?", "_verdict", choices=["OK"], by="finance"))
            approvers.append(current_run().approver)
        self.io.ask("Note?")
        self.scope["approvers"] = approvers


async def test_the_approver_is_replayed_with_each_answer(world):
    compiler = Scripted(review=[Instruction("review")])
    roles = {"finance": ["fay", "fin"]}
    await world.serve(runtime=ReviewRuntime(), compiler=compiler, roles=roles)
    await world.mention("ada", "review")
    for person in ("fay", "fin"):
        await world.click(person, world.last, "OK")
        await world.restart()
    await world.reply("ada", "none")
    scope = await world.scope(world.platform.channel_id("ops"))
    assert scope["approvers"] == [world.id("fay"), world.id("fin")]
