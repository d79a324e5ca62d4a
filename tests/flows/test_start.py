import pytest

from hellig import RunError
from tests.core.scripted import run
from tests.flows.samples import DEPLOY


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("deploy", {}),
        (" Deploy\n", {}),
        ("/DEPLOY", {}),
        ("!deploy env=prod", {"env": "prod"}),
        ("deploy service=“my api”\nenv = prod", {"service": "my api", "env": "prod"}),
        (r'deploy service="a \"b\" \u00e5"', {"service": 'a "b" å'}),
        ("deploy service=O'Brien#1 env=a=b", {"service": "O'Brien#1", "env": "a=b"}),
        ("deploy service=a->b", {"service": "a->b"}),
    ],
)
def test_a_flow_starts_by_name_with_only_pairs_after_it(load, text, pairs):
    flows = load(DEPLOY)
    assert flows.match(text) == (flows["deploy"], pairs)


@pytest.mark.parametrize(
    "text",
    [
        *["", "hello", "/other", "deployment", "deploy?", "please deploy", "deploy the api"],
        *["deploy env=prod please", "deploy #ops", 'deploy service="open', "deploy -> x"],
    ],
)
def test_other_text_is_just_chat(load, text):
    assert load(DEPLOY).match(text) is None


@pytest.mark.parametrize("text", ["/deploy the api", '/deploy env="open', "/deploy env=a env=b"])
def test_a_command_with_other_text_is_shown_its_usage(load, text):
    with pytest.raises(RunError, match='Send /deploy alone, or /deploy service="…" env="…"'):
        load(DEPLOY).match(text)


def test_a_hyphen_in_a_name_may_be_sent_as_an_underscore(load):
    assert load("flow time-off\n  say ok").match("/time_off")[0].name == "time-off"


def test_pairs_answer_the_starters_questions_ahead(load, runtime):
    flow = load(DEPLOY)["deploy"]
    program = flow.program("deploy", {"Service": "{secret}", "env": "STAGING"})
    run(program.instructions, runtime=runtime, secret="leak")
    assert runtime.io.asked == []
    assert runtime.io.said == ["One cheerful line about {secret} on staging"]
    assert flow.instructions == load(DEPLOY)["deploy"].instructions


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ({"verdict": "Approve"}, "cannot be started with 'verdict'"),
        ({"result": "x"}, "Use one of: service, env."),
        ({"servce": "x"}, "Did you mean service?"),
        ({"env": "moon"}, "env cannot be 'moon'. Please answer staging or prod."),
        ({"service": " "}, "Give it a value"),
    ],
)
def test_any_other_key_or_an_unfit_value_is_refused(load, pairs, words):
    with pytest.raises(RunError) as raised:
        load(DEPLOY)["deploy"].program("deploy", pairs)
    assert words in raised.value.notice


def test_a_variable_that_anyone_else_answers_is_never_a_key(load):
    source = """flow a
      ask Sure? -> verdict
      ask Sure? by=release -> verdict
      ask News? each=team -> news
      ask Receipt? type=file -> receipt
      ask Sum? type=float -> sum
    """
    flow = load(source)["a"]
    assert flow.keys == ("sum",)
    with pytest.raises(RunError, match="ambiguous"):
        flow.program("a", {"sum": "1,500"})


def test_a_number_given_ahead_does_not_pick_another_number_by_position(load):
    flow = load("flow a\n  ask Size? choices=1,3,5 -> size")["a"]
    assert run(flow.program("a", {"size": "3"}).instructions).scope == {"size": "3"}
    with pytest.raises(RunError, match="1, 3 or 5"):
        flow.program("a", {"size": "2"})


def test_a_pair_answers_only_the_first_question_on_the_path_taken(load):
    source = """flow a
      if kind == tea
        ask Which? choices=green,black -> pick
      else
        ask Which? choices=latte,mocha -> pick
      set first {pick}
      ask And then? -> pick
    """
    steps = load(source)["a"].program("a", {"pick": "mocha"}).instructions
    runtime = run(steps, "water", kind="coffee")
    assert runtime.io.asked == ["And then?"]
    assert (runtime.scope["first"], runtime.scope["pick"]) == ("mocha", "water")
