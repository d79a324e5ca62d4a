"""Reading any reply as a plan, with no model server."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hellig import Runtime
from hellig.llm.decoding import InvalidPlanError
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.plans import read_plan
from hellig.llm.schemas import describe_tool
from tests.fakes.openai import plan
from tests.llm.plans import scale, short

WORDS = st.sampled_from(["scale", "wipe_disk", "say", "x", "{x}", "==", "int", "", "ship"])
KEYS = st.sampled_from(
    [
        *("name", "var", "kwargs", "text", "prompt", "choices", "type", "value"),
        *("then", "else", "agent", "answers", "ask", "args", "service", "**"),
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers(0, 3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
OPS = st.sampled_from(["say", "ask", "tool", "call", "set", "if", "flow", "done"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.tuples(OPS, st.dictionaries(KEYS, VALUES, max_size=4)), max_size=2), st.booleans()
)
def test_any_reply_gives_a_program_or_a_complaint(steps, plain):
    runtime = Runtime().register_tool("scale", scale).register_tool("wipe_disk", print)
    plan_schema = PlanSchema({"scale": describe_tool(runtime.tool("scale"))})
    reply = plan(*steps) if plain else short(*({op: "scale"} | args for op, args in steps))
    try:
        program = read_plan(reply, "", plan_schema, runtime, ["x"])
    except InvalidPlanError as complaint:
        assert str(complaint)
    else:
        assert all(s.args["name"] == "scale" for s in program.instructions if s.op == "tool")
