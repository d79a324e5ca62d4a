"""Reads cases in the Berkeley Function Calling Leaderboard's format, and marks answers."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]

_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@dataclass
class Case:
    id: str
    category: str
    messages: list[dict[str, str]]
    functions: list[Json]  # With `parameters` as real JSON Schema.
    expected: list[Json]  # Each is {tool: {argument: [accepted values]}}.


def read_cases(path: Path) -> list[Case]:
    """Read one case a line; raise `ValueError`, naming the line, for a bad one."""
    cases = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        try:
            cases += [_case(json.loads(line))] if line.strip() else []
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            fix = "Each line is JSON with id, question, function and ground_truth."
            raise ValueError(f"{path}:{number}: {error!r}. {fix}") from None
    if not cases:
        raise ValueError(f"{path} has no cases.")
    return cases


def _case(row: Json) -> Case:
    category = row.get("category") or row["id"].rpartition("_")[0]
    functions = [f | {"parameters": _schema(f.get("parameters", {}))} for f in row["function"]]
    expected = row.get("ground_truth", []) if "irrelevance" in category else row["ground_truth"]
    return Case(row["id"], category, row["question"][0], functions, expected)


def _schema(schema: Json) -> Json:
    found = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    if (kind := schema.get("type", "any").lower()) != "any":
        found["type"] = _TYPES.get(kind, kind)
    if "items" in found:
        found["items"] = _schema(found["items"])
    if "properties" in found:
        found["properties"] = {name: _schema(s) for name, s in found["properties"].items()}
    return found


def is_right(calls: list[Call], expected: list[Json]) -> bool:
    """Say whether the calls are the expected ones, in any order, with none to spare."""
    if len(calls) != len(expected):
        return False
    return not calls or any(
        calls[0][0] in accepted_value
        and _fields_fit(calls[0][1], accepted_value[calls[0][0]])
        and is_right(calls[1:], expected[:at] + expected[at + 1 :])
        for at, accepted_value in enumerate(expected)
    )


def _fields_fit(given: Json, accepted: Json) -> bool:
    return given.keys() <= accepted.keys() and all(
        any(_fits(given[name], value) for value in values) if name in given else "" in values
        for name, values in accepted.items()
    )


def _fits(value: Any, accepted_value: Any) -> bool:
    if isinstance(accepted_value, dict):
        accepted = {k: v if isinstance(v, list) else [v] for k, v in accepted_value.items()}
        return isinstance(value, dict) and _fields_fit(value, accepted)
    if isinstance(accepted_value, list):
        return (
            isinstance(value, list)
            and len(value) == len(accepted_value)
            and all(map(_fits, value, accepted_value, strict=True))
        )
    if isinstance(accepted_value, str):
        return isinstance(value, str) and _plain(value) == _plain(accepted_value)
    return bool(value == accepted_value) and isinstance(value, bool) == isinstance(
        accepted_value, bool
    )


def _plain(text: str) -> str:
    """Ignore letter case, spaces and light punctuation, as the leaderboard does."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
