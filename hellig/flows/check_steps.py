"""Checks one step against the runtime: its op, its arguments, and the names that it uses."""

import inspect
import re
from annotationlib import Format
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hellig.answers import BadAnswer, read_answer
from hellig.flows.walk import known_question, placeholders
from hellig.forms import FormDefinitionError, describe_form
from hellig.instructions import BRANCHES, Instruction
from hellig.json_templates import read_template
from hellig.questions import ANYONE, STARTER, TYPES, Question, is_person_id, seconds
from hellig.runtime import Runtime
from hellig.syntax.errors import excerpt, suggest
from hellig.syntax.scanner import NAME
from hellig.tools import BadArguments, Tool

Faults = Iterator[tuple[str, str]]
"""A message and a suggestion for each mistake."""

_NAME = re.compile(NAME)
_TEXT_ARGUMENTS = {
    "ask": ("prompt", "type", "by", "each", "answer"),
    "call": ("agent", "prompt"),
    "tool": ("name",),
    "if": ("test",),
}
_NO_END = "Remove it: an if ends where its indentation does."
_ADD_ROLE = "Add it to the bot: Bot(roles={...})."


class StepChecker:
    """`tools` and `agents` limit what may be named; no message tells of any other."""

    def __init__(
        self,
        runtime: Runtime,
        roles: Collection[str],
        tools: Collection[str] | None = None,
        agents: Collection[str] | None = None,
    ) -> None:
        self._runtime = runtime
        self._roles = roles
        self._tools = dict.fromkeys(n for n in runtime.tools if tools is None or n in tools)
        self._agents = dict.fromkeys(n for n in runtime.agents if agents is None or n in agents)
        self._parameters: dict[str, Mapping[str, inspect.Parameter]] = {}

    def faults(self, step: Instruction) -> Faults:
        if malformed := list(self._form(step)):
            yield from malformed
        elif step.op == "ask":
            yield from self._ask(step)
        elif step.op == "say" and (person := step.args.get("only_to")) is not None:
            if not (person == STARTER or placeholders(person) or is_person_id(str(person))):
                advice = "Write only_to=starter, or a person id such as slack:U123."
                yield f"{excerpt(person)} is not a person.", advice
        elif step.op == "tool":
            yield from self._tool(step.args["name"], step.args.get("kwargs") or {})
        elif step.op == "call" and (name := step.args["agent"]) not in self._agents:
            advice = suggest(name, self._agents, "No agents are available; see register_agent.")
            yield f"Unknown agent {excerpt(name)}.", advice
        elif step.op == "if" and step.args.get("test", "==") not in ("==", "!="):
            yield f"Unknown comparison {excerpt(step.args['test'])}.", "Use == or !=."

    def role(self, name: str, *others: str) -> Faults:
        if name not in self._roles and name not in others:
            yield f"Unknown role {excerpt(name)}.", suggest(name, self._roles, _ADD_ROLE)

    def list_ops(self) -> list[str]:
        return [name.removeprefix("_op_") for name in dir(self._runtime) if name.startswith("_op_")]

    def check_handler(self, op: str) -> Faults:
        """Report an `_op_` method whose body would not run when the runtime calls it."""
        handler = getattr(self._runtime, f"_op_{op}")
        if inspect.iscoroutinefunction(handler) or inspect.isasyncgenfunction(handler):
            yield f"_op_{op} cannot be async.", "Use `def`, and put async work in a tool."
        elif inspect.isgeneratorfunction(handler):
            yield f"_op_{op} cannot be a generator.", "Replace `yield` with self.io.say(...)."

    def _form(self, step: Instruction) -> Faults:
        op, args = step.op, step.args
        if op not in self._parameters:
            if not callable(handler := getattr(self._runtime, f"_op_{op}", None)):
                advice = _NO_END if op in ("end", "endif", "fi") else suggest(op, self.list_ops())
                yield f"Unknown op {excerpt(op)}.", advice
                return
            self._parameters[op] = inspect.signature(
                handler, annotation_format=Format.FORWARDREF
            ).parameters
        yield from self.check_handler(op)
        given = [key for key in args if op != "if" or key not in BRANCHES]
        yield from _match(op, self._parameters[op], given)
        for name, parameter in self._parameters[op].items():
            if parameter.kind is parameter.POSITIONAL_ONLY and name in given:
                yield f"The parameter {name} of _op_{op} is positional-only.", "Remove the `/`."
        for key in _TEXT_ARGUMENTS.get(op, ()):
            value, required = args.get(key, ""), key in ("prompt", "agent", "name", "test")
            if not isinstance(value, str) and (value is not None or required):
                yield f"The {key} of {op} is {excerpt(value)}, which is not text.", "Give a string."
        if op == "tool" and not isinstance(args.get("kwargs") or {}, dict):
            yield "The kwargs of tool are not a mapping.", "Give each argument by its name."
        var = args.get("var")
        needed = bool(var) or (op in ("set", "if") and "var" in args)
        if needed and not (isinstance(var, str) and _NAME.fullmatch(var)):
            yield f"{excerpt(var)} is not a variable name.", "Use letters, digits and _."

    def _tool(self, name: str, arguments: Mapping[str, Any]) -> Faults:
        if name not in self._tools:
            advice = suggest(name, self._tools, "No tools are available; see register_tool.")
            yield f"Unknown tool {excerpt(name)}.", advice
            return
        tool = self._runtime.tool(name)
        yield from _match(f"The tool {name}", tool.signature.parameters, arguments)
        for key, value in arguments.items():
            if not placeholders(value) or _misshapen(tool, key, value):
                try:
                    tool.convert(key, value)
                except BadArguments as error:
                    yield str(error.notice), f"Change the value of {key}."

    def _ask(self, step: Instruction) -> Faults:
        args = step.args
        if not args.get("var"):
            yield "The answer to this question is not kept.", "Bind it with -> name."
        if args.get("by") and args.get("each"):
            yield "by= and each= do not go together.", "by takes one answer; each takes everyone's."
        if args.get("by"):
            yield from self.role(args["by"], ANYONE, STARTER)
        if args.get("each"):
            yield from self.role(args["each"])
        if (type := args.get("type")) and type not in TYPES:
            yield from self._check_form(type, args)
        if args.get("multiple") and args.get("choices") is None:
            yield "multiple= has nothing to choose from.", "Add choices=."
        if args.get("choices") is not None:
            yield from _choices(step)
        yield from _timers(args)

    def _check_form(self, name: str, args: Mapping[str, Any]) -> Faults:
        if (cls := self._runtime.classes.get(name)) is None:
            advice = suggest(name, [*TYPES, *self._runtime.classes])
            if name[0].isupper():
                advice += " A form is a dataclass or a Pydantic model in Bot(classes=[...])."
            yield f"There is no type {excerpt(name)}.", advice
        elif args.get("choices") is not None:
            yield "A form and choices= do not go together.", "Remove one of them."
        else:
            try:
                describe_form(cls)
            except FormDefinitionError as error:
                yield error.message, error.advice


def _misshapen(tool: Tool, key: str, value: Any) -> bool:
    """Say whether a list or object would not fit, whatever its `{var}`s come to hold."""
    data = read_template(value) if isinstance(value, str) else value
    errors = tool.get_converter(key).find_errors(data) if isinstance(data, list | dict) else []
    return bool(errors) and all(
        error["type"] in ("missing", "extra_forbidden") or not placeholders(error["input"])
        for error in errors
    )


def _match(who: str, parameters: Mapping[str, inspect.Parameter], given: Collection[str]) -> Faults:
    every = parameters.values()
    named = {p.name: p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    free = [name for name in named if name not in given]
    hinted = set()
    if not any(p.kind is p.VAR_KEYWORD for p in every):
        for key in given:
            if key == "var" and key not in named and not who.startswith("The tool "):
                yield f"{who} has no result to bind.", "Remove the arrow."
            elif key not in named:
                hinted.add(advice := suggest(str(key), free, "Remove it."))
                yield f"{who} has no argument {excerpt(key)}.", advice
    for name in free:
        if named[name].default is inspect.Parameter.empty and f"Did you mean {name}?" not in hinted:
            yield f"{who} needs {name}.", "Add -> name." if name == "var" else f"Add {name}=…"


def _choices(step: Instruction) -> Faults:
    if not has_sound_choices(step):
        yield "There are no choices here.", "Give a list of labels, or {name} for a list variable."
        return
    question = known_question(step)
    if question.type == "file":
        yield "type=file and choices= do not go together.", "Remove one of them."
        return
    seen = set()
    for label in question.choices:
        if label.casefold() in seen:
            yield f"The choice {excerpt(label)} is there twice.", "Letter case does not count."
        seen.add(label.casefold())
        try:
            read_answer(Question("", type=question.type), label)
        except BadAnswer:
            yield f"The choice {excerpt(label)} is no {question.type}.", "Change it, or drop type=."


def has_sound_choices(step: Instruction) -> bool:
    choices = step.args.get("choices")
    if isinstance(choices, str):
        choices = choices.split(",")
    return isinstance(choices, list | tuple) and any(str(label).strip() for label in choices)


def _timers(args: Mapping[str, Any]) -> Faults:
    try:
        timeout, remind = seconds(args.get("timeout")), seconds(args.get("remind"))
    except ValueError, TypeError, OverflowError:
        yield "timeout= and remind= take a duration.", "Write one like 90s, 15m, 24h or 7d."
        return
    if args.get("default") is not None and timeout is None:
        yield (
            "default= is used only when the question times out.",
            "Add timeout=, as in timeout=1h.",
        )
    if timeout and remind and remind >= timeout:
        yield "The reminder would not come before the timeout.", "Make remind= the shorter one."
