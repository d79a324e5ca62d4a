import runpy

import pytest

from tests.docs.pages import ROOT
from tests.fakes.openai import calls


@pytest.mark.parametrize("name", ["pydantic_ai_bot", "openai_agents_bot", "langgraph_bot"])
def test_the_example_refunds_after_an_approval(hellig, model, name):
    model.will(calls(("refund_order", {"order_id": "A1", "amount": 40})), "It is refunded.")
    chat = hellig(runpy.run_path(str(ROOT / "examples" / "agents" / f"{name}.py"))["bot"])
    ada, bob = chat.person("Ada"), chat.person("Bob", "finance")
    ada.says("refund")
    ada.replies("A1 is broken")
    chat.expect("Run refund_order?\norder_id: A1\namount: 40")
    bob.clicks("Approve")
    chat.expect("It is refunded.")
    assert "Refunded 40 EUR for A1." in str(model.requests[-1])
