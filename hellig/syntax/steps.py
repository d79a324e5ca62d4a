"""Reads one line as one instruction."""

import json
import re
from collections.abc import Callable
from typing import Any

from hellig.instructions import Instruction, from_data
from hellig.locales import translate
from hellig.questions import TYPES, seconds
from hellig.syntax.errors import closest, excerpt, suggest
from hellig.syntax.scanner import ARROW, KEY, NAME, OPENERS, Scanner
from hellig.text import PLACEHOLDER

ASK_OPTIONS = (
    "choices",
    "type",
    "by",
    "each",
    "timeout",
    "remind",
    "default",
    "multiple",
    "private",
)
MOST_ARGUMENTS = 500

_OP = re.compile(rf"({NAME})(?::?(?!\S)|(?=[{OPENERS}#]|->))")
_VARIABLE = rf"(?:({NAME})|\{{({NAME})\}})"
_ASSIGNED = re.compile(rf"{_VARIABLE}(?:\s*+=(?![=>])|(?!\S))")
_COMPARED = re.compile(rf"{_VARIABLE}\s*+(==(?!=)|!=|≠|=(?![=<>]))")
_ONLY_TO = re.compile(r"only_to\s*+=")
_CLASS_NAME = re.compile(r"[A-Z]\w*")
_COLON = re.compile(":")
_LOGIC = re.compile(r"==|!=|&&|\|\||\s(?:and|or)\s", re.IGNORECASE)
# In unquoted text, `#general`, `# 1` and `# of` are text.
_COMMENT = r"(?<=\s)#(?=\s++(?!\d|of\b)|$)"
_TEXT_END = re.compile(_COMMENT)
_PROMPT_END = re.compile(rf"{_COMMENT}|{ARROW}(?=\s*+\S{{0,100}}+\s*+(?:$|#|\w++\s*+=))")
_QUESTION_END = re.compile(
    rf"{_PROMPT_END.pattern}|(?<=\?)\s++(?=\w++\s*+=)|(?<=\s)(?P<key>[A-Za-z]{{2,9}})\s*+="
)
_QUOTE_IT = 'Write key=value, with quotes around a value that has spaces: key="two words".'


def read_step(line: Scanner) -> Instruction:
    if line.sees_json():
        step = _from_json(line)
    elif found := line.take(_OP):
        op = found[1]
        if op.lower() in _READERS or op == op.capitalize() or op.isupper():
            op = op.lower()
        step = _READERS[op](line) if op in _READERS else _custom(op, line)
    else:
        raise line.error(f"{excerpt(line.rest())} is not a step.", suggest("", _READERS))
    if not line.ended():
        raise line.error(f"{excerpt(line.rest())} is left over.", _advice(step.op, line))
    step.line = line.line
    return step


def read_pairs(line: Scanner, read: Callable[[str], Any]) -> tuple[dict[str, Any], str | None]:
    """Read `key=value` pairs and one `-> name`, in any order."""
    pairs: dict[str, Any] = {}
    var = None
    while True:
        if line.binds and var is None and (var := line.target()):
            continue
        if (key := line.key()) is None:
            return pairs, var
        if key in pairs:
            raise line.error(
                translate("{key} is given twice.", key=excerpt(key)), "Keep one of them."
            )
        if len(pairs) == MOST_ARGUMENTS:
            raise line.error(
                translate("A line takes at most {count} arguments.", count=MOST_ARGUMENTS),
                "Pass a list.",
            )
        pairs[key] = read(key)


def _say(line: Scanner) -> Instruction:
    if not line.peek():
        raise line.error("say has no text.", 'Write say "Hello".')
    start = line.at
    text = _text(line, _TEXT_END)
    if line.sees(_ONLY_TO) and line.key():
        return Instruction.say(text, only_to=line.value())
    if not (line.ended() or line.sees_arrow() or line.sees(KEY)):  # say "Hi," she said
        line.at = start
        text = _unquoted(line, _TEXT_END)
    if line.text[start] not in OPENERS and _ONLY_TO.search(text):
        raise line.error("only_to= needs a quoted text.", 'Write say "Hello" only_to=starter.')
    return Instruction.say(text)


def _ask(line: Scanner) -> Instruction:
    found = line.sees(KEY)
    if not line.peek() or line.sees_arrow() or (found and found[1].lower() in ASK_OPTIONS):
        raise line.error("ask has no question.", 'Write ask "Your name?" -> name.')
    prompt = _text(line, _QUESTION_END)
    pairs, var = read_pairs(line, lambda key: _ask_option(key.lower(), line))
    options = {key.lower(): value for key, value in pairs.items()}
    if len(options) < len(pairs):
        raise line.error("An option is given twice.", "Keep one of them.")
    return Instruction.ask(prompt, var, **options)  # type: ignore[arg-type]


def _ask_option(key: str, line: Scanner) -> Any:
    if key == "choices":
        return _choices(line)
    if key in ("default", "answer"):
        return _argument(line)
    if key not in ASK_OPTIONS:
        raise line.error(f"ask has no option {excerpt(key)}.", suggest(key, ASK_OPTIONS))
    if not (value := line.value()):
        raise line.error(f"{key}= has no value.", "Give it one, or remove it.")
    if key == "type" and value.lower() in TYPES:
        return value.lower()
    if key == "type" and not _CLASS_NAME.fullmatch(value):
        raise line.error(f"There is no type {excerpt(value)}.", suggest(value.lower(), TYPES))
    if key in ("multiple", "private"):
        if value.lower() not in ("true", "false", "yes", "no"):
            raise line.error(f"{key}= cannot be {excerpt(value)}.", f"Write {key}=true.")
        return value.lower() in ("true", "yes")
    if key in ("timeout", "remind"):
        try:
            return seconds(value)
        except ValueError:
            raise line.error(
                f"{excerpt(value)} is not a duration.", f"Write {key}=90s, 15m, 24h or 7d."
            ) from None
    return value


def _choices(line: Scanner) -> list[str] | str:
    advice = 'Write choices=a,b or choices="A b","C", or choices={name} for a list variable.'
    if line.text.startswith("[", line.at):
        try:
            found = [str(label) for label in json.loads(line.value())]
        except ValueError, RecursionError:
            raise line.error("These choices are not a JSON list.", advice) from None
    elif len(found := line.items()) == 1:
        if PLACEHOLDER.fullmatch(found[0]):
            return found[0]
        found = [label.strip() for label in found[0].split(",")]
    if not found or not all(label.strip() for label in found):
        raise line.error("A choice is empty.", advice)
    return found


def _call(line: Scanner) -> Instruction:
    agent = _name(line, "call names no agent.", 'Write call writer "A prompt" -> reply.')
    if not line.peek() or line.sees_arrow():
        raise line.error("call has no prompt.", f'Write call {agent[:40]} "A prompt" -> reply.')
    return Instruction.call(agent, _text(line, _PROMPT_END), line.target())


def _tool(line: Scanner) -> Instruction:
    name = _name(line, "tool names no tool.", "Write tool add a=1 b=2 -> sum.")
    pairs, var = read_pairs(line, lambda key: _argument(line))
    return Instruction.tool(name, var, **pairs)


def _set(line: Scanner) -> Instruction:
    found = line.take(_ASSIGNED)
    if not found or not line.peek() or line.sees_arrow():
        raise line.error("set needs a name and then a value.", 'Write set city "Lund".')
    value = line.json() if line.sees_json() else _text(line, _TEXT_END)
    return Instruction.set(found[1] or found[2], value)


def _if(line: Scanner) -> Instruction:
    advice = "Write if name == value or if name != value. Other logic belongs in a tool."
    found = line.take(_COMPARED)
    if not found or not line.peek():
        raise line.error("if needs one comparison.", advice)
    if line.sees_json():
        value = line.json()
    elif (value := line.quoted()) is None:
        value = _unquoted(line, _TEXT_END).removesuffix(":").rstrip()
        if _LOGIC.search(value):
            raise line.error(
                "if takes only one comparison.", "Nest two ifs, or quote the value if it is text."
            )
    line.take(_COLON)
    return Instruction.if_(
        found[1] or found[2], "!=" if found[3] in ("!=", "≠") else "==", value, []
    )


def _custom(op: str, line: Scanner) -> Instruction:
    if op == "else":
        raise line.error("else needs a line of its own.", "Indent its steps on the lines below.")
    if op == "flow" and not (line.ended() or line.sees(KEY)):
        raise line.error("A flow cannot begin here.", "Leave the header out, or use a flow file.")
    pairs, var = read_pairs(line, lambda key: _argument(line))
    if var and "var" in pairs:
        raise line.error("The variable is given twice.", "Keep either var= or the arrow.")
    if not line.ended() and not pairs:
        near = closest(op, [*_READERS, "else", "flow"])
        raise line.error(
            f"{excerpt(op)} is not a built-in step.",
            f"Did you mean {near}?"
            if near
            else f"{suggest('', _READERS)} A custom op takes only key=value arguments.",
        )
    return Instruction(op, pairs | {"var": var} if var else pairs)


def _from_json(line: Scanner) -> Instruction:
    try:
        (step,) = from_data([line.json()])
    except TypeError, KeyError, AttributeError, RecursionError:
        step = Instruction("")
    if not (step.op and isinstance(step.op, str) and isinstance(step.args, dict)):
        raise line.error("This JSON is not a step.", 'Write json({"op": "done", "args": {}}).')
    return step


def _name(line: Scanner, message: str, suggestion: str) -> str:
    if line.ended() or line.sees_arrow() or line.sees(KEY):
        raise line.error(message, suggestion)
    return line.value()


def _argument(line: Scanner) -> Any:
    if line.text.startswith("json(", line.at):
        return line.json()
    start, value = line.at, line.value()
    bare = line.text[start : line.at].strip() == value
    if bare and line.peek() == "#" and line.text[line.at + 1 : line.at + 2].isalnum():
        raise line.error(
            f"{excerpt(line.rest())} could be a comment or more of the value.",
            "Quote the value, or put a space after the #.",
        )
    return value


def _text(line: Scanner, end: re.Pattern[str]) -> str:
    text = line.quoted()
    return _unquoted(line, end) if text is None else text


def _unquoted(line: Scanner, end: re.Pattern[str]) -> str:
    """Read up to `end`. A `key=` ends the text only if it is an option, or a slip for one."""
    start, line.at = line.at, len(line.text)
    for found in end.finditer(line.text, start + 1):
        key = found.groupdict().get("key")
        if not key or closest(key, ASK_OPTIONS, 0.8):
            line.at = found.start()
            break
    return line.text[start : line.at].strip()


def _advice(op: str, line: Scanner) -> str:
    if line.sees_arrow():
        binds = op not in ("say", "set", "done", "if")
        return "A step binds one variable." if binds else f"{op} has no result to bind."
    if op == "done":
        return "done stands alone on its line."
    if op == "if":
        return "Put the steps on the lines below, indented. An if takes one comparison."
    if op in ("say", "set", "call"):
        return 'Put all of the text inside the quotes; a quote within it is \\". Bind with -> name.'
    return f"{_QUOTE_IT} Bind with -> name."


_READERS: dict[str, Callable[[Scanner], Instruction]] = {
    "say": _say,
    "ask": _ask,
    "call": _call,
    "tool": _tool,
    "set": _set,
    "if": _if,
    "done": lambda line: Instruction.done(),
}
