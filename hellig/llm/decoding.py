"""Reads the instructions in a model's reply, in the short form or as `{"op", "args"}`."""

import contextlib
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from hellig.instructions import BRANCHES, Instruction
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.replies import Json
from hellig.llm.schemas import drop_unset, get_variants, resolve_decimals
from hellig.locales import translate

# In the short form a step's op is a key, which holds this argument.
_SHORT_FORM_ARGUMENTS = {
    "say": "text",
    "ask": "prompt",
    "tool": "name",
    "call": "agent",
    "flow": "name",
    "set": "var",
    "if": "var",
}
_TEMPLATE_ARGUMENTS = ("text", "prompt", "choices", "value")
_DECODER = json.JSONDecoder(strict=False, parse_float=Decimal)
_STRING: Json = {"type": "string"}
_TEXT_ARGUMENTS_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "choices": {"type": "array", "items": _STRING},
        "answers": {"type": "object", "additionalProperties": _STRING},
    },
    "additionalProperties": _STRING,
}
_ASK_TYPES = {"integer": "int", "number": "float", "date": "date", "email": "email", "file": "file"}
_PLAN_START = re.compile(r"""\{\s*+"steps"\s*+:|\[\s*+\{\s*+"|(["'](?:then|else)["']\s*+:)""")
_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_FORMAT_HINT = 'Reply with one JSON object, such as {"steps":[{"say":"..."}]}.'


class InvalidPlanError(Exception):
    """Its text tells the model what to repair."""


def decode_plan(reply: str, plan_schema: PlanSchema) -> list[Instruction]:
    """Return the one plan in `reply`, unchecked. It may have prose or fences around it."""
    try:
        try:
            found = _DECODER.decode(reply)
        except ValueError:
            found = _extract_plan(reply)
        if isinstance(found, dict) and not found.keys() & {"steps", "op", *_SHORT_FORM_ARGUMENTS}:
            found = _extract_plan(reply)  # The list is under a key of the model's own choosing.
        return _decode_steps(
            found.get("steps", [found]) if isinstance(found, dict) else found, plan_schema
        )
    except RecursionError:
        raise InvalidPlanError("The plan is nested too deeply.") from None
    except ArithmeticError:
        raise InvalidPlanError("The exponent of a number is out of range.") from None


def _extract_plan(reply: str) -> Any:
    plans, offset = list[Any](), 0
    # Some templates open the reasoning tag themselves, so only its end is in the reply.
    if not reply.lstrip().startswith(("{", "[", "```")):
        reply = _REASONING_END.split(reply, maxsplit=1)[-1]
    while start := _PLAN_START.search(reply, offset):
        if start[1]:  # Taken for the plan, a branch would run without its condition.
            raise InvalidPlanError(f"There is a branch outside any list of steps. {_FORMAT_HINT}")
        try:
            found, offset = _DECODER.raw_decode(reply, start.start())
        except ValueError as error:
            # Reading on would find a piece of the broken plan, and run that alone.
            raise InvalidPlanError(f"The plan is not valid JSON: {error}. {_FORMAT_HINT}") from None
        if isinstance(found, dict) or found[0].keys() & {"op", *_SHORT_FORM_ARGUMENTS}:
            plans.append(found)
    if not plans or any(plan != plans[0] for plan in plans):
        raise InvalidPlanError(
            f"The reply holds {'several plans' if plans else 'no plan'}. {_FORMAT_HINT}"
        )
    return plans[0]


def _decode_steps(data: Any, plan_schema: PlanSchema) -> list[Instruction]:
    if not isinstance(data, list) or not all(isinstance(step, dict) for step in data):
        raise InvalidPlanError(f"The steps are not a list of objects. {_FORMAT_HINT}")
    return [instruction for step in data for instruction in _expand_step(step, plan_schema)]


def _expand_step(step: Json, plan_schema: PlanSchema) -> Iterator[Instruction]:
    op, given = _parse_long_form(step) if "op" in step else _parse_short_form(step)
    args = {key: value for key, value in given.items() if value is not None or key == "value"}
    args |= {
        key: _convert_variables(args[key])
        for key in _TEMPLATE_ARGUMENTS
        if key in args and op != "tool"
    }
    if op == "ask" and not args.get("choices"):
        args.pop("choices", None)
    elif op == "if":
        args |= {name: _decode_steps(args.get(name, []), plan_schema) for name in BRANCHES}
    elif op == "call":
        args.setdefault("var", None)
    elif op == "tool":
        args = _parse_tool_args(args, plan_schema)
        yield from _create_questions(args, plan_schema)
    args = resolve_decimals(args, _TEXT_ARGUMENTS_SCHEMA)
    if "op" in step or op not in ("tool", "call") or args["var"]:
        yield Instruction(op, args)
    else:  # In the short form, a result that is not kept is shown.
        spec = plan_schema.tools.get(str(args.get("name")))
        if spec and spec.returns_nothing:
            yield from (Instruction(op, args), Instruction.say(translate("Done.")))
        else:
            yield from (Instruction(op, args | {"var": "_result"}), Instruction.say("{_result}"))


def _parse_long_form(step: Json) -> tuple[str, Json]:
    op, args = step["op"], step.get("args") or {}
    if not isinstance(op, str) or not isinstance(args, dict):
        raise InvalidPlanError(f"An op is text, and its args are an object. {_FORMAT_HINT}")
    return op, {key: value for key, value in step.items() if key not in ("op", "args")} | args


def _parse_short_form(step: Json) -> tuple[str, Json]:
    ops = [key for key in step if key in _SHORT_FORM_ARGUMENTS]
    if len(ops) != 1:
        raise InvalidPlanError(
            f"Each step has exactly one of the keys {', '.join(_SHORT_FORM_ARGUMENTS)}."
        )
    names = {ops[0]: _SHORT_FORM_ARGUMENTS[ops[0]], "args": "kwargs", "equals": "value"}
    args = {names.get(key, key): value for key, value in step.items()}
    return ops[0], {"test": "=="} | args if ops[0] == "if" else args


def _parse_tool_args(args: Json, plan_schema: PlanSchema) -> Json:
    own = {"name": args.pop("name", None), "var": args.pop("var", None)}
    if "kwargs" not in args:  # The arguments stand beside the name, as in Instruction.tool.
        args = {"kwargs": args}
    spec = plan_schema.tools.get(str(own["name"]))
    if spec and isinstance(kwargs := args["kwargs"], dict):
        if more := kwargs.pop("**", None):
            try:
                kwargs = dict(_DECODER.decode(more) if isinstance(more, str) else more) | kwargs
            except ValueError, TypeError:
                raise InvalidPlanError('"**" must hold a JSON object, or null.') from None
        known = spec.parameters["properties"]
        given = {
            k: _parse_json_argument(_convert_variables(v), known.get(k, {}))
            for k, v in kwargs.items()
        }
        args["kwargs"] = drop_unset(resolve_decimals(given, spec.parameters), spec.parameters)
    return own | args


def _parse_json_argument(value: Any, schema: Json) -> Any:
    """Read a dict or a list that came as JSON text, so that no inserted value can reshape it."""
    kinds = {option.get("type") for option in get_variants(schema)}
    if isinstance(value, str) and kinds & {"object", "array"} and "string" not in kinds:
        with contextlib.suppress(ValueError):
            if isinstance(found := _DECODER.decode(value), dict | list):
                return found
    return value


def _convert_variables(value: Any) -> Any:
    """Read `{"var": name}`, which a schema can allow where it allows no text."""
    if isinstance(value, dict) and list(value) == ["var"]:
        if not str(value["var"]).isidentifier():
            raise InvalidPlanError(f"{str(value['var'])[:40]!r} is not a variable's name.")
        return f"{{{value['var']}}}"
    if isinstance(value, dict):
        return {key: _convert_variables(item) for key, item in value.items()}
    return list(map(_convert_variables, value)) if isinstance(value, list) else value


def _create_questions(args: Json, plan_schema: PlanSchema) -> Iterator[Instruction]:
    """Turn each `{"ask": prompt}` argument into a question that fits its parameter's type."""
    spec, kwargs = plan_schema.tools.get(str(args["name"])), args["kwargs"]
    if not spec or not isinstance(kwargs, dict):
        return
    for name, schema in spec.parameters["properties"].items():
        if not isinstance(value := kwargs.get(name), dict) or list(value) != ["ask"]:
            continue
        forms = [form for form in get_variants(schema) if form.get("type") != "null"]
        kind = forms[0].get("format", forms[0].get("type")) if len(forms) == 1 else None
        choices = ["yes", "no"] if kind == "boolean" else None
        if forms and all("enum" in form for form in forms):
            choices = [str(choice) for form in forms for choice in form["enum"]]
        # With the underscore it is not shared with the channel, and hides no variable of theirs.
        kwargs[name] = f"{{_{name}}}"
        type = None if choices else _ASK_TYPES.get(str(kind))
        yield Instruction.ask(value["ask"], f"_{name}", choices=choices, type=type)
