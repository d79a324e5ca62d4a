import pickle

import pytest

from hellig import Instruction, RunError
from hellig.syntax import ParseError, parse_program
from hellig.syntax.blocks import DEEPEST

say, ask, call, tool = Instruction.say, Instruction.ask, Instruction.call, Instruction.tool
set_, if_, done = Instruction.set, Instruction.if_, Instruction.done


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("hello there", "hello there"),
        ('"hello there"', "hello there"),
        ('""', ""),
        ("it's Ada's", "it's Ada's"),
        ("'tis fine", "'tis fine"),
        ("'it's fine'", "it's fine"),
        ("‘it’s fine’", "it’s fine"),
        ("“curly”", "curly"),
        ("”Swedish”", "Swedish"),
        ("„German“", "German"),
        ('"half curled”', "half curled"),
        ('"a “b” c"', "a “b” c"),
        ("“a “b” c”", "a “b” c"),
        ('“a "b" c”', 'a "b" c'),
        ('"Hi," she said', '"Hi," she said'),
        ('a 5" nail', 'a 5" nail'),
        (r'"a\nb\t\"c\" \\ \u00e5 \ud83d\ude00"', 'a\nb\t"c" \\ å 😀'),
        (r'"\*not bold\*"', r"\*not bold\*"),
        (r"C:\new", r"C:\new"),
        ("see #general", "see #general"),
        ("we are # 1", "we are # 1"),
        ("the # of items", "the # of items"),
        ("# Heading", "# Heading"),
        ("https://example.com/a#b", "https://example.com/a#b"),
        ("hello  # a comment", "hello"),
        ('"a # b" #comment', "a # b"),
        ("a -> b", "a -> b"),
        ("x=1", "x=1"),
        ('{"a": {x}}', '{"a": {x}}'),
    ],
)
def test_text(written, text):
    assert parse_program(f"say {written}") == [say(text)]


@pytest.mark.parametrize(
    ("source", "step"),
    [
        ("Say hi", say("hi")),
        ("SAY\thi", say("hi")),
        ("Done  # early", done()),
        ('ask "Name?" -> name', ask("Name?", "name")),
        ("ask What's your name? -> name # who", ask("What's your name?", "name")),
        ("ask Name?->name", ask("Name?", "name")),
        ("ask Name? → name", ask("Name?", "name")),
        ("Ask “Name?” —> {name}", ask("Name?", "name")),
        ("ask Is a -> b if x=1? -> it", ask("Is a -> b if x=1?", "it")),
        ("ask In #ops? choices=#a,#b -> c", ask("In #ops?", "c", choices=["#a", "#b"])),
        ("ask Q choices=a, b , c -> v", ask("Q", "v", choices=["a", "b", "c"])),
        ('ask Q choices="A, b",“C” -> v', ask("Q", "v", choices=["A, b", "C"])),
        ('ask Q choices="A b, C" -> v', ask("Q", "v", choices=["A b", "C"])),
        ('ask Q choices=["A b", 2] -> v', ask("Q", "v", choices=["A b", "2"])),
        ("ask Q choices={all} -> v", ask("Q", "v", choices="{all}")),
        ("ask Q choices={a},{b} -> v", ask("Q", "v", choices=["{a}", "{b}"])),
        ("ask Ship it by = ops -> v", ask("Ship it", "v", by="ops")),
        ("ask Q -> v Type=INT", ask("Q", "v", type="int")),
        (
            'ask "Q" by=ops timeout=24h remind=90m default="not now" -> v',
            ask("Q", "v", by="ops", timeout=86400, remind=5400, default="not now"),
        ),
        (
            'ask Q each=team timeout=60 default="" -> v',
            ask("Q", "v", each="team", timeout=60, default=""),
        ),
        ('call writer "A {b}" -> x', call("writer", "A {b}", "x")),
        ("call my-writer Solve type=1 now", call("my-writer", "Solve type=1 now")),
        ("tool ping", tool("ping")),
        ("tool git.log->out", tool("git.log", "out")),
        ("tool add a=1 text=“two words” -> sum", tool("add", "sum", a="1", text="two words")),
        ("tool t name=O'Brien var=#ops # c", tool("t", None, name="O'Brien", var="#ops")),
        ("tool t a = 1 b= c=", tool("t", a="1", b="", c="")),
        ("tool t url=http://a/?b=c#d", tool("t", url="http://a/?b=c#d")),
        ('tool t a=[1, 2] b={"c": "d e"}', tool("t", a="[1, 2]", b='{"c": "d e"}')),
        ("tool t a=json([1, null]) b=json", tool("t", a=[1, None], b="json")),
        ("set last {service}", set_("last", "{service}")),
        ("set city New York", set_("city", "New York")),
        ("set n = 5", set_("n", "5")),
        ("set n=json(5)", set_("n", 5)),
        ("set colour #fff", set_("colour", "#fff")),
        ('Confirm prompt="Sure?" -> ok', Instruction("confirm", {"prompt": "Sure?", "var": "ok"})),
        ("sendMail", Instruction("sendMail", {})),
    ],
)
def test_steps(source, step):
    assert parse_program(source) == [step]


NESTED = """\
if a == New York
  if b != "x y"
    say one

  # Blank lines and comments close no block.
  else
    say two
else
  say three
say four
"""


@pytest.mark.parametrize(
    "source",
    [
        NESTED,
        "\ufeff" + NESTED.replace("\n", "\r\n"),
        NESTED.replace("\n", "\r"),
        NESTED.replace("\n", " \t\n"),
        NESTED.replace("  ", "\t"),
        NESTED.replace("    ", "\t"),
        NESTED.replace("  ", "\u00a0\u00a0"),
        NESTED.replace("else", "Else:").replace("York", "York:").replace("if a ==", "If {a} ="),
        "".join(f"    {line}\n" for line in NESTED.splitlines()),
        f"```flow\n{NESTED}```",
    ],
)
def test_indentation_makes_branches_however_the_text_was_saved(source):
    inner = if_("b", "!=", "x y", [say("one")], [say("two")])
    assert parse_program(source) == [
        if_("a", "==", "New York", [inner], [say("three")]),
        say("four"),
    ]


@pytest.mark.parametrize("word", ["else if", "elif"])
def test_else_if_nests(word):
    source = f"if a == 1\n  say one\n{word} a == 2\n  say two\nelse\n  say many\ndone"
    second = if_("a", "==", "2", [say("two")], [say("many")])
    assert parse_program(source) == [if_("a", "==", "1", [say("one")], [second]), done()]


def test_instructions_know_their_lines():
    outer, last = parse_program(NESTED)
    assert (outer.line, outer.args["then"][0].args["else"][0].line, last.line) == (1, 7, 10)


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ('say ok\n\nsay "open', 3, "never closed"),
        ("say", 1, "no text"),
        ('say "a" -> b', 1, "no result to bind"),
        ("flow deploy", 1, "Leave the header out"),
        ('aks "Name?" -> name', 1, "Did you mean ask?"),
        ("hello there", 1, "not a built-in step"),
        ("123", 1, "not a step"),
        ("ask -> name", 1, "no question"),
        ("ask Name? ->", 1, "no name"),
        ("ask Name? -> first-name", 1, "not a name"),
        ('ask "Name?" name', 1, "Bind with -> name"),
        ("ask Q choises=a,b -> v", 1, "Did you mean choices?"),
        ("ask Q choices=a,,b -> v", 1, "choice is empty"),
        ("ask Q choices=Yes please,No -> v", 1, "quotes"),
        ("ask Q type=number -> v", 1, "Use one of: int, float"),
        ("ask Q timeout=soon -> v", 1, "not a duration"),
        ("ask Q by= -> v", 1, "no value"),
        ("ask Q by=a By=b -> v", 1, "twice"),
        ("call writer -> x", 1, "no prompt"),
        ("tool a=1", 1, "no tool"),
        ("tool t name=Ada Lovelace", 1, "quotes"),
        ("tool t text=see #general", 1, "Quote the value"),
        ("tool t a=1 a=2", 1, "twice"),
        ("tool t a=json(nope)", 1, "JSON"),
        ("tool t -> a -> b", 1, "one variable"),
        ("tool t " + " ".join(f"a{n}=1" for n in range(501)), 1, "at most 500"),
        ("set x", 1, "a name and then a value"),
        ("done now", 1, "alone"),
        ("if x > 5\n  done", 1, "one comparison"),
        ("if x == a or b\n  done", 1, "one comparison"),
        ("if x == a\nsay b", 1, "if has no steps"),
        ("if x == a\n  say b\nelse", 3, "else has no steps"),
        ("if x == a\n    say b\n  say c", 3, "neither inside nor after"),
        ("if x == a\n  say b\n  else\n  say c", 3, "else has no if"),
        ("if x == a\n  say b\nelse\n  say c\nelse\n  say d", 5, "else has no if"),
        ("if x == a\n  say b\nelse say c", 3, "line of its own"),
        ("ask Ship? role=release -> v", 1, "no option 'role'"),
        ("json([1])", 1, "not a step"),
        ("".join(" " * n + "if a == b\n" for n in range(2000)), DEEPEST + 1, "nest at most"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gives_its_line_and_the_fix(source, line, words):
    with pytest.raises(ParseError) as raised:
        parse_program(source)
    assert raised.value.line == line
    assert words in raised.value.notice


def test_an_error_is_short_literal_and_fit_for_a_chat():
    with pytest.raises(ValueError) as raised:
        parse_program('say "' + "@everyone " * 10_000)
    error = raised.value
    assert isinstance(error, RunError)
    assert len(error.notice) < 200
    assert error.notice.spans[0][:2] == (0, len(error.notice))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
