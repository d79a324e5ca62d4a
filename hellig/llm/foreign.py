"""Gives a tool that is known only by its JSON Schema the signature of a Python function."""

import inspect
import keyword
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

lazy import jsonschema
lazy import referencing
lazy from pydantic import AfterValidator, WithJsonSchema

from hellig.llm.replies import Json
from hellig.llm.schemas import get_variants, normalize_schema

# A whole "number" stays whole: it is often an id, which a float would round.
_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "object": dict}


def function_from_schema(
    description: str, schema: Json, call: Callable[[Json], Awaitable[Any]]
) -> Callable[..., Awaitable[Any]]:
    """Wrap `call`, so that its arguments are converted, checked and described like any tool's.

    An argument whose name Python refuses gets a near one: `from` is `from_`, `a-b` is `a_b`.
    """
    schema = normalize_schema(schema)
    properties: Json = schema.get("properties", {})
    originals: dict[str, str] = {}
    parameters = []
    for original, field in properties.items():
        name = re.sub(r"\W|^(?=\d)|^$", "_", original, flags=re.ASCII)
        while (
            keyword.iskeyword(name)
            or name in originals
            or (name != original and name in properties)
        ):
            name += "_"
        originals[name] = original
        default = inspect.Parameter.empty if original in schema.get("required", ()) else None
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=default,
                annotation=_create_annotation(field),
            )
        )
    if not properties and schema.get("additionalProperties"):
        parameters.append(inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD))

    async def function(**arguments: Any) -> Any:
        return await call({originals.get(name, name): v for name, v in arguments.items()})

    function.__doc__ = description
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def _create_annotation(schema: Json) -> Any:
    """Return an annotation that converts text to the schema's type, then validates it."""
    # With an empty registry, no reference is ever fetched from the network.
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())

    def validate(value: Any) -> Any:
        try:
            error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        except Exception:  # Such as a pattern in JavaScript's dialect. The server checks it.
            return value
        if error:
            raise ValueError(error.message[:200])
        return value

    return Annotated[_get_python_type(schema), AfterValidator(validate), WithJsonSchema(schema)]


def _get_python_type(schema: Json) -> Any:
    kinds = [option for option in get_variants(schema) if option.get("type") != "null"]
    if len(kinds) != 1:
        return Any
    found: Any = _TYPES.get(kinds[0].get("type", ""), Any)
    if kinds[0].get("type") == "array":
        items = {} if "prefixItems" in kinds[0] else kinds[0]["items"]
        found = list[_get_python_type(items)]  # type: ignore[misc]
    return found | None if len(get_variants(schema)) > 1 else found
