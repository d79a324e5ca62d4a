"""A pydantic validator in which `hellig.scalars` parses every number, date, time and duration.

Pydantic's own parsing reads `20270304` as Unix time and `12.000` as 12.
"""

from collections.abc import Callable
from contextvars import ContextVar
from decimal import Decimal
from functools import partial
from typing import Any

lazy from pydantic_core import ErrorDetails, SchemaValidator, core_schema

from hellig.locales import current_locale, define_message, translate
from hellig.locales.conventions import NEUTRAL
from hellig.scalars import PARSERS, AmbiguousText, InvalidText, parse_decimal

type Schema = dict[str, Any]

current_conventions = ContextVar("hellig.conventions", default=NEUTRAL)
"""Those of the text that is being validated, since its parts are plain strings."""

_NUMBER_TYPES = ("int", "float", "decimal")
_SCHEMA_COLLECTIONS = ("choices", "definitions", "fields", "steps")
# Pydantic's messages for the constraints that people meet most, by error type.
_CONSTRAINT_MESSAGES = {
    "greater_than": define_message("Input should be greater than {gt}"),
    "greater_than_equal": define_message("Input should be greater than or equal to {ge}"),
    "less_than": define_message("Input should be less than {lt}"),
    "less_than_equal": define_message("Input should be less than or equal to {le}"),
    "multiple_of": define_message("Input should be a multiple of {multiple_of}"),
    "string_too_short": define_message("String should have at least {min_length} characters"),
    "string_too_long": define_message("String should have at most {max_length} characters"),
    "string_pattern_mismatch": define_message("String should match pattern '{pattern}'"),
    "too_short": define_message("List should have at least {min_length} items"),
    "too_long": define_message("List should have at most {max_length} items"),
    "date_past": define_message("Date should be in the past"),
    "date_future": define_message("Date should be in the future"),
}


def translate_error(error: ErrorDetails) -> str:
    """Return the message of a validation error: Pydantic's own, unless a catalog has one."""
    message = _CONSTRAINT_MESSAGES.get(error["type"], "")
    if message in current_locale.get().messages:
        return translate(message, **error.get("ctx", {}))
    return error["msg"]


def build_validator(schema: Any) -> SchemaValidator:
    """Return a validator for a copy of the core `schema`. The app's classes are not modified."""
    # By default each model keeps its class's validator; pydantic has no public option for this.
    return SchemaValidator(_rewrite_schema(schema), _use_prebuilt=False)


def _rewrite_schema(schema: Any) -> Any:
    if isinstance(schema, list | tuple):
        return type(schema)(map(_rewrite_schema, schema))
    if not isinstance(schema, dict):
        return schema
    rewritten = dict(schema)
    for key, child in schema.items():
        if key in _SCHEMA_COLLECTIONS and isinstance(child, dict):
            rewritten[key] = {name: _rewrite_schema(item) for name, item in child.items()}
        elif key in _SCHEMA_COLLECTIONS or key.endswith("schema"):
            rewritten[key] = _rewrite_schema(child)
    if schema.get("type") == "union" and schema.get("mode", "smart") == "smart":
        # Text stays text in `int | str`: the first exact match wins.
        rewritten["choices"].sort(key=lambda choice: not _is_text_schema(choice))
    if (preprocess := _get_preprocessor(schema)) is None:
        return rewritten
    reference = rewritten.pop("ref", None)
    return core_schema.no_info_before_validator_function(preprocess, rewritten, ref=reference)


def _is_text_schema(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    return schema.get("type") == "str" or _is_text_schema(schema.get("items_schema"))


def _get_preprocessor(schema: Schema) -> Callable[[Any], Any] | None:
    kind = schema.get("type")
    if kind in PARSERS:
        return partial(_parse_scalar, kind)
    if kind == "enum" and schema.get("sub_type") in PARSERS:
        return partial(_parse_scalar, schema["sub_type"])
    if kind == "literal" and any(isinstance(item, int | float) for item in schema["expected"]):
        return _reject_ambiguous_number
    if kind == "model" and schema.get("custom_init"):
        return partial(_parse_init_arguments, schema["schema"].get("fields", {}))
    return None


def _parse_scalar(kind: str, value: Any) -> Any:
    if isinstance(value, str):
        return PARSERS[kind](value, current_conventions.get())
    if kind not in _NUMBER_TYPES and isinstance(value, int | float | Decimal):
        raise InvalidText(translate("Input should be a {type}, not a number.", type=kind))
    if isinstance(value, bool):
        raise InvalidText(translate("Input should be a number, not a boolean."))
    return value


def _reject_ambiguous_number(value: Any) -> Any:
    if isinstance(value, str):
        try:
            parse_decimal(value, current_conventions.get())
        except InvalidText as error:
            if isinstance(error, AmbiguousText):
                raise
    return value


def _parse_init_arguments(fields: dict[str, Schema], value: Any) -> Any:
    """Parse scalar fields ahead of a model's own `__init__`, which uses the class's validator."""
    if not isinstance(value, dict):
        return value
    parsed = dict(value)
    for name in fields.keys() & value.keys():
        schema = fields[name]["schema"]
        while schema["type"] in ("default", "nullable", "function-after"):
            schema = schema["schema"]
        if schema["type"] in PARSERS:
            parsed[name] = _parse_scalar(schema["type"], value[name])
    return parsed
