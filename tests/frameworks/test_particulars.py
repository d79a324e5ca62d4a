"""What one framework needs, and the mistakes that a flow can make."""

import dataclasses
import subprocess
import sys
from typing import TypedDict

import pytest
lazy import agents
lazy import pydantic_ai
lazy from langgraph.checkpoint.memory import InMemorySaver
lazy from langgraph.checkpoint.sqlite import SqliteSaver
lazy from langgraph.graph import START, StateGraph
lazy from langgraph.types import interrupt

from tests.fakes.openai import calls
from tests.frameworks.shop import Receipt, create_graph, create_openai_agent, create_pydantic_agent
from tests.frameworks.test_approvals import LOOK_UP, OTHER_REFUND, REFUND, get_tool_results


@pytest.mark.parametrize("first_calls", [[REFUND], [LOOK_UP, REFUND]])
def test_pydantic_ai_output_validators_still_apply(start, shop, model, first_calls):
    def create_agent():
        agent = create_pydantic_agent(shop)
        agent.output_validator(lambda output: output.upper())
        return agent

    model.will(calls(*first_calls), "done")
    app = start(create_agent)
    app.replace_process()
    app.bob.clicks("Approve")
    assert app.get_output() == "DONE"
    assert len(shop.calls) == len(get_tool_results(model)) == len(first_calls)
    assert get_tool_results(model)[-1] == "refunded A1"


def test_pydantic_ai_shows_the_validated_arguments_and_gets_its_deps(start, shop, model):
    def create_agent():
        output_type = [str, pydantic_ai.DeferredToolRequests]
        agent = pydantic_ai.Agent("openai-chat:gpt-4.1", output_type=output_type)

        @agent.tool(requires_approval=True)
        def refund(context: pydantic_ai.RunContext, order: str, amount: int = 5) -> str:
            return context.deps.refund(order, amount)

        return agent

    model.will(calls(("refund", {"order": "A1\namount: 1"})), "Done.")
    app = start(create_agent, deps=shop)
    app.chat.expect("order: 'A1\\namount\\x3a 1'\namount: 5")
    app.bob.clicks("Approve")
    assert shop.calls == [("refund", "A1\namount: 1", 5)]


def test_pydantic_ai_output_classes_are_found_in_wrappers(start, shop, model):
    model.will(calls(("final_result", {"response": [{"order": "A1", "amount": 1}]})))
    app = start(lambda: create_pydantic_agent(shop, pydantic_ai.ToolOutput(list[Receipt] | None)))
    assert app.get_output() == [Receipt(order="A1", amount=1)]


@pytest.mark.parametrize("is_nested", [False, True])
def test_the_openai_context_is_passed_and_not_saved(start, shop, model, is_nested):
    def create_agent():
        @agents.function_tool(needs_approval=True)
        def refund(context: agents.RunContextWrapper, order: str, amount: int) -> str:
            return context.context["shop"].refund(order, amount)

        agent = create_openai_agent(shop, tools=[refund])
        if is_nested:
            return create_openai_agent(shop, name="triage", tools=[agent.as_tool("ask", "Ask")])
        return agent

    model.will(*[calls(("ask", {"input": "A1"}))] * is_nested, calls(REFUND), "Done.", "Done.")
    app = start(create_agent, context={"shop": shop})
    app.replace_process()
    app.bob.clicks("Approve")
    assert app.get_output() == "Done."
    assert shop.calls == [("refund", "A1", 40)]


def test_an_openai_handoff_keeps_its_approvals_and_output_class(start, shop, model):
    def create_agent():
        specialist = create_openai_agent(shop, Receipt)
        return create_openai_agent(shop, name="triage", tools=[], handoffs=[specialist])

    model.will(calls(("transfer_to_support", {})), calls(REFUND), '{"order": "A1", "amount": 40}')
    app = start(create_agent)
    app.replace_process()
    app.bob.clicks("Approve")
    assert app.get_output() == Receipt(order="A1", amount=40)


@pytest.mark.parametrize("checkpointer", ["memory", "sqlite"])
def test_a_graph_resumes_with_its_own_checkpointer(start, shop, model, tmp_path, checkpointer):
    with SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as sqlite:

        def create_agent():
            saver = sqlite if checkpointer == "sqlite" else InMemorySaver()
            return create_graph(shop, checkpointer=saver, interrupt_mode="per_call")

        model.will(calls(LOOK_UP, OTHER_REFUND, REFUND), "Done.")
        app = start(create_agent)
        large, small = app.chat.expect("amount: 900"), app.chat.expect("amount: 40")
        app.replace_process()
        app.bob.clicks("Deny", on=large)
        app.bob.clicks("Approve", on=small)
        assert app.get_output() == "Done."
        assert shop.calls == [("look_up", "A1"), ("refund", "A1", 40)]
        assert bool(list(sqlite.list(None))) == (checkpointer == "sqlite")


def test_an_approval_never_binds_to_a_later_request_in_the_thread(start, shop, model, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "graph.db")) as saver:
        graph, config = create_graph(shop, checkpointer=saver), {"configurable": {"thread_id": "1"}}
        model.will(calls(REFUND))
        app = start(lambda: graph, config=config)
        saver.delete_thread("1")
        model.will(calls(OTHER_REFUND))
        graph.invoke({"messages": ["Refund B2"]}, config)
        app.bob.clicks("Approve")
        app.chat.expect("no longer waiting for this approval")
        assert shop.calls == []


@dataclasses.dataclass
class Release:
    version: str


class DeployState(TypedDict):
    release: Release
    decisions: list[bool]


def build_deploy_graph():
    def confirm(state):
        version = state["release"].version
        return {"decisions": [interrupt({"version": version, "to": ("eu",)}), interrupt("Notify?")]}

    inner = StateGraph(DeployState).add_node(confirm).add_edge(START, "confirm").compile()
    return StateGraph(DeployState).add_node("deploy", inner).add_edge(START, "deploy")


def test_a_plain_interrupt_in_a_subgraph_returns_the_decision(start):
    app = start(lambda: build_deploy_graph().compile(), {"release": Release("1.2")})
    app.chat.expect("Run this step?\nversion: '1.2'")
    app.replace_process()
    app.bob.clicks("Approve")
    app.chat.expect("request: Notify?")
    app.bob.clicks("Deny")
    assert app.get_output() == {"release": Release("1.2"), "decisions": [True, False]}


def test_a_breakpoint_is_not_taken_for_the_end(start):
    app = start(
        lambda: build_deploy_graph().compile(interrupt_before=["deploy"]), {"decisions": []}
    )
    app.chat.expect("stopped at a breakpoint")


def test_an_expired_approval_closes_the_others_and_runs_nothing(start, shop, model):
    model.will(calls(REFUND, OTHER_REFUND))
    app = start(lambda: create_pydantic_agent(shop), timeout="1h")
    app.bob.clicks("Approve")
    app.chat.advance(hours=1)
    with pytest.raises(AssertionError, match="sees no button"):
        app.bob.clicks("Approve")
    assert (shop.calls, len(model.requests)) == ([], 1)


@pytest.mark.parametrize(
    "approve, expected, request_count",
    [
        (None, 'needs approval for refund. Pass approve="role"', 1),
        ("anyone", 'cannot take approve="anyone"', 0),
        ("finanse", "'finanse' is neither a role", 0),
    ],
)
def test_a_wrong_approver_fails_closed(start, shop, model, approve, expected, request_count):
    model.will(calls(REFUND))
    start(lambda: create_pydantic_agent(shop), approve=approve).chat.expect(expected)
    assert (shop.calls, len(model.requests)) == ([], request_count)


def test_an_uncompiled_graph_is_refused(start):
    start(build_deploy_graph).chat.expect("cannot run a StateGraph", "compiled LangGraph graph")


@pytest.mark.parametrize(
    "create_agent, extra, package",
    [
        (create_pydantic_agent, "pydantic-ai", "pydantic_ai"),
        (create_openai_agent, "openai-agents", "agents"),
        (create_graph, "langgraph", "langgraph.types"),
    ],
)
def test_a_missing_extra_is_named(support, shop, monkeypatch, create_agent, extra, package):
    app = support(lambda: create_agent(shop))
    monkeypatch.delitem(sys.modules, f"hellig.frameworks.{extra.replace('-', '_')}", False)
    monkeypatch.setitem(sys.modules, package, None)
    app.start().chat.expect(f"pip install 'hellig-bots[{extra}]'")


def test_no_framework_is_imported_before_it_is_used():
    code = "import sys, hellig.bot, hellig.flows.agent_run; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "hellig.frameworks.registry" in modules
    assert not {"agents", "pydantic_ai", "langgraph", "langchain_core"}.intersection(modules)


def test_a_cancelled_run_closes_its_approvals(start, shop, model):
    model.will(calls(REFUND, OTHER_REFUND))
    app = start(lambda: create_pydantic_agent(shop))
    app.ada.replies("/cancel")
    with pytest.raises(AssertionError, match="sees no button"):
        app.bob.clicks("Approve")
    assert shop.calls == []
