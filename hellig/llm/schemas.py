"""Describes tools to a model: as JSON Schema, as strict JSON Schema, and as signatures."""

import enum
import inspect
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, get_args, get_origin

lazy import docstring_parser
lazy from pydantic import PydanticUserError

from hellig.llm.replies import Json
from hellig.tools import Tool
from hellig.values import File

_MAX_REFERENCE_DEPTH = 4  # Of references: each level multiplies a schema's size.
_UNUSED = ("$defs", "definitions", "$schema", "title", "discriminator")
_SUBSCHEMA_KEYS = (
    "contains",
    "not",
    "if",
    "then",
    "else",
    "propertyNames",
    "contentSchema",
    "additionalProperties",
    "additionalItems",
    "unevaluatedProperties",
)
_SCALARS = ("string", "integer", "number", "boolean", "null")
_TYPE_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_DESCRIPTION_CHARACTERS = 1000


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json  # An object schema with no references in it.
    returns_nothing: bool


def describe_tool(tool: Tool) -> ToolSpec:
    """Read a tool's signature and docstring. The first call imports libraries: use a thread."""
    function = getattr(tool.function, "func", tool.function)
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {param.arg_name: param.description for param in doc.params}
    properties: Json = {}
    required = []
    for name, parameter in tool.parameters.items():
        adapter = tool.adapter(name)
        try:
            schema = normalize_schema(adapter.json_schema()) if adapter else {"type": "string"}
        except PydanticUserError:  # A class that pydantic cannot describe.
            schema = {"type": "string"}
        if File in (parameter.annotation, *get_args(parameter.annotation)):
            schema = {"type": "string", "format": "file"}
        if note := " ".join(filter(None, [notes.get(name), _describe_enum(parameter.annotation)])):
            schema["description"] = note
        if parameter.default is parameter.empty:
            required.append(name)
        properties[name] = schema
    parameters: Json = {"type": "object", "properties": properties, "required": required}
    if tool.takes_any:
        parameters["additionalProperties"] = True
    returns_nothing = tool.signature.return_annotation is type(None)
    return ToolSpec(
        tool.name, collapse_whitespace(doc.description or ""), parameters, returns_nothing
    )


def find_non_string_arguments(tool: Tool, arguments: Json) -> list[str]:
    """Name each list or object given for a `str`, which the tool would get as Python's repr."""
    return [
        f"The tool {tool.name} takes one string as {name}."
        for name, parameter in tool.parameters.items()
        if isinstance(arguments.get(name), dict | list) and _is_str(parameter.annotation)
    ]


def _is_str(annotation: Any) -> bool:
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return bare in (str, str | None)


def _describe_enum(annotation: Any) -> str:
    """Say what an enum's numbers stand for, since a schema has only the values."""
    if isinstance(annotation, enum.EnumType):
        members: Mapping[str, enum.Enum] = annotation.__members__
        return ", ".join(
            f"{m.value} is {name}" for name, m in members.items() if not isinstance(m.value, str)
        )
    return ", ".join(filter(None, map(_describe_enum, get_args(annotation))))


def collapse_whitespace(text: str, max_length: int = _DESCRIPTION_CHARACTERS) -> str:
    return " ".join(text.split())[:max_length]


def normalize_schema(schema: Any, root: Any = None, path: tuple[str, ...] = ()) -> Json:
    """Replace each `$ref` by its target, and give each array `items`, as OpenAI requires.

    A circular or remote reference becomes the empty schema.
    """
    root = schema if root is None else root
    if not isinstance(schema, dict) or len(path) > _MAX_REFERENCE_DEPTH:
        return {}
    # Servers written in Go send null for an empty `required` or `properties`.
    found = {
        k: v for k, v in schema.items() if k not in _UNUSED and (v is not None or k == "const")
    }
    if reference := found.pop("$ref", None):
        target = root if reference.startswith("#/") and reference not in path else {}
        for key in reference.split("/")[1:]:
            target = target.get(key, {}) if isinstance(target, dict) else {}
        return normalize_schema(target | found, root, (*path, reference))
    if isinstance(found.get("items"), list):  # A tuple, in the draft that many MCP servers use.
        found["prefixItems"], found["items"] = found["items"], {}
    types = found.get("type")
    if "items" in found or "array" in (types if isinstance(types, list) else [types]):
        found["items"] = normalize_schema(found.get("items"), root, path)
    for key in _SUBSCHEMA_KEYS:
        if isinstance(found.get(key), dict):
            found[key] = normalize_schema(found[key], root, path)
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        if key in found:
            found[key] = [normalize_schema(option, root, path) for option in found[key]]
    for key in ("properties", "patternProperties", "dependentSchemas"):
        if key in found:
            found[key] = {
                name: normalize_schema(value, root, path) for name, value in found[key].items()
            }
    return found


def get_variants(schema: Json) -> list[Json]:
    """Split a union into its members; any other schema is its own only member."""
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [option for member in members for option in get_variants(member)]
    if "const" in schema or "enum" in schema:
        values = schema["enum"] if "enum" in schema else [schema["const"]]
        kinds = {str: "string", int: "integer", float: "number", bool: "boolean"}
        return [
            {"type": name, "enum": same}
            for kind, name in kinds.items()
            if (same := [value for value in values if type(value) is kind])
        ] + [{"type": "null"}] * (None in values)
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def create_strict_object(properties: Mapping[str, Json]) -> Json:
    """Return an object as strict mode wants it: closed, with every field required."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def any_of(members: list[Json]) -> Json:
    unique = list({json.dumps(member): member for member in members}.values())
    return unique[0] if len(unique) == 1 else {"anyOf": unique}


def get_strict_variants(schema: Json, optional: bool = False, depth: int = 0) -> list[Json] | None:
    """Return a value's strict forms, or None if it has none, as with a free-form dict."""
    found: list[Json] = []
    for option in get_variants(schema):
        kind = option.get("type")
        if kind in _SCALARS:
            found.append({key: option[key] for key in ("type", "enum") if key in option})
            continue
        fields = option.get("properties") if kind == "object" else None
        if kind == "array":  # A tuple has no strict form, even if `items` types its remainder.
            fields = {"": {} if "prefixItems" in option else option.get("items") or {}}
        if not fields or depth >= 3:  # Strict mode allows ten levels, and a plan takes some.
            return None
        required = option.get("required", ()) if kind == "object" else fields
        inner = {k: get_strict_variants(v, k not in required, depth + 1) for k, v in fields.items()}
        if not all(inner.values()):
            return None
        closed = {name: any_of(forms or []) for name, forms in inner.items()}
        found.append(
            create_strict_object(closed)
            if kind == "object"
            else {"type": "array", "items": closed[""]}
        )
    if sum(form["type"] == "object" for form in found) > 1:  # They would need a discriminator.
        return None
    return found + [{"type": "null"}] * optional if found else None


def drop_unset(value: Any, schema: Json) -> Any:
    """Drop the nulls that stand for fields left out, so that defaults apply and gaps show."""
    for option in get_variants(schema):
        if isinstance(value, list) and isinstance(option.get("items"), dict):
            return [drop_unset(item, option["items"]) for item in value]
        if isinstance(value, dict) and "properties" in option:
            known, required = option["properties"], option.get("required", ())
            return {
                name: drop_unset(item, known.get(name, {}))
                for name, item in value.items()
                if item is not None
                or name not in known
                or (name in required and _is_nullable(known[name]))
            }
    return value


def resolve_decimals(value: Any, schema: Json) -> Any:
    """Convert each `Decimal` from `json.loads(parse_float=Decimal)` according to `schema`.

    It stays text where a float would lose its meaning: `1.10` for a string, and `12.000` for an
    integer, which the argument parser then rejects as it does a person's text.
    """
    variants = get_variants(schema)
    if isinstance(value, Decimal):
        types = {variant.get("type") for variant in variants} - {"null"}
        is_text = types == {"string"} or (types == {"integer"} and str(value).endswith(".000"))
        return str(value) if is_text else float(value)
    if isinstance(value, list):
        array: Json = next((variant for variant in variants if "items" in variant), {"items": {}})
        schemas = itertools.chain(array.get("prefixItems", ()), itertools.repeat(array["items"]))
        return list(map(resolve_decimals, value, schemas, strict=False))
    if isinstance(value, dict):
        parent = next((variant for variant in variants if variant.get("type") == "object"), {})
        properties, extra = parent.get("properties", {}), parent.get("additionalProperties")
        default = extra if isinstance(extra, dict) else {}
        return {k: resolve_decimals(v, properties.get(k, default)) for k, v in value.items()}
    return value


def _is_nullable(schema: Json) -> bool:
    return any(option.get("type", "null") == "null" for option in get_variants(schema))


def format_signature(spec: ToolSpec) -> str:
    """Write a tool as a model reads it best: its signature, then what each part means."""
    lines = [f"{spec.name}({_format_fields(spec.parameters)})"]
    if spec.description:
        lines.append(f"  {spec.description}")
    for name, schema in spec.parameters["properties"].items():
        if note := schema.get("description"):
            lines.append(f"  {name}: {collapse_whitespace(str(note))}")
    return "\n".join(lines)


def _format_fields(schema: Json) -> str:
    required = schema.get("required", ())
    fields = [
        f"{name}: {_format_type(field)}{'' if name in required else ' = null'}"
        for name, field in schema["properties"].items()
    ]
    return ", ".join(fields + ["..."] * (schema.get("additionalProperties") is True))


def _format_type(schema: Json) -> str:
    names = []
    for option in get_variants(schema):
        kind = option.get("type", "any")
        if "enum" in option:
            names += [json.dumps(value, ensure_ascii=False) for value in option["enum"]]
        elif "prefixItems" in option:
            names.append(f"[{', '.join(map(_format_type, option['prefixItems']))}]")
        elif kind == "array":
            names.append(f"list[{_format_type(option.get('items') or {})}]")
        elif kind == "object":
            names.append(f"{{{_format_fields(option)}}}" if option.get("properties") else "dict")
        else:
            bounds = [f" {sign} {option[key]}" for key, sign in _BOUNDS.items() if key in option]
            names.append(str(option.get("format", _TYPE_NAMES.get(kind, kind))) + "".join(bounds))
    return " | ".join(names)
