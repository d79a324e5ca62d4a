from datetime import date

import pytest

from hellig import Bot, Runtime
from hellig.llm import Model, OpenAICompiler, assistant
from hellig.testing import Chat


def stock(item: str) -> int:
    """Count an item."""
    return len(item)


@pytest.fixture
def planner(hellig):
    runtime = Runtime().register_tool("stock", stock)
    return hellig(Bot(runtime, OpenAICompiler(runtime, tools=["stock"])))


def test_a_plan_with_a_branch_runs(planner):
    planner.model.plans(
        'ask "What?" -> item\ntool stock item={item} -> n\nif n == 4\n  say "Four"\nelse\n  say No'
    )
    ada = planner.person("Ada")
    ada.dms("count something")
    ada.dms("nuts")
    planner.expect("Four")


def test_a_bad_plan_meets_the_real_checker(planner):
    planner.model.plans("tool stock itme=nuts").replies("Sorry.")
    planner.person("Ada").dms("count the nuts")
    planner.expect("Sorry.")
    assert "itme" in planner.model.requests[1][-1]["content"]


def test_an_agent_calls_a_tool_and_waits_for_approval_across_a_restart(hellig):
    runtime = Runtime().register_tool("stock", stock, approve="starter")
    chat = hellig(Bot(runtime, assistant(tools=["stock"])))
    chat.model.calls("stock", item="bolts").replies("There are **five**.")
    ada = chat.person("Ada")
    ada.dms("How many bolts?")
    chat.restart()
    ada.clicks("Approve")
    chat.expect("There are five.")
    assert [request[-1]["content"] for request in chat.model.requests] == ["How many bolts?", "5"]


def test_a_scripted_call_takes_the_values_that_its_tool_does(hellig):
    def weekday(day: date) -> str:
        return f"{day:%A}"

    chat = hellig(Bot(compiler=assistant(tools=[weekday])))
    chat.model.calls("weekday", day=date(2024, 1, 1)).replies("Done.")
    chat.person("Ada").dms("Which day was New Year?")
    assert chat.model.requests[1][-1]["content"] == "Monday"


def test_an_outage_can_be_scripted(planner):
    planner.model.fails()
    planner.person("Ada").dms("hello")
    planner.expect("could not reach the model")


def test_a_call_with_no_script_fails_the_test(planner):
    with pytest.raises(AssertionError, match=r"no script.*chat\.model\.plans.*good morning"):
        planner.person("Ada").dms("good morning")


def test_a_script_for_the_wrong_caller_fails_the_test(hellig):
    chat = hellig(Bot(compiler=assistant()))
    chat.model.plans("say hi")
    with pytest.raises(AssertionError, match=r"An agent called the model, and found plans\(\)"):
        chat.person("Ada").dms("hello")


def test_two_bots_have_a_script_each(hellig):
    chats = {text: hellig(Bot(compiler=assistant())) for text in ("One.", "Two.")}
    for text, chat in chats.items():
        chat.model.replies(text)
    for text, chat in chats.items():
        chat.person("Ada").dms("hello")
        chat.expect(text)


def test_the_real_model_is_back_afterwards():
    real = Model.complete
    with Chat(Bot(compiler=assistant())) as chat:
        chat.model.replies("Hi.")
        chat.person("Ada").dms("hello")
    assert Model.complete is real
