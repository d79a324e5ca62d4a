"""A tool's argument written as JSON, in which a `{var}` stays one value whatever it holds."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

lazy from pydantic_core import to_jsonable_python

from hellig.text import PLACEHOLDER, Text, as_text, render

_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{PLACEHOLDER.pattern}')


def read_template(text: str) -> Any:
    """Return the list or object that `text` writes, with its placeholders as strings, or None."""
    # Without a quote, `[{env}]` is likelier a label than a list.
    if '"' in text and text.lstrip().startswith(("[", "{")):
        quoted = _STRING_OR_PLACEHOLDER.sub(lambda it: f'"{it[0]}"' if it[1] else it[0], text)
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(quoted)
    return None


def render_argument(template: str, scope: Mapping[str, Any]) -> str:
    if isinstance(template, Text) or read_template(template) is None:
        return render(template, scope)

    def escaped(found: re.Match[str]) -> str:
        return _dump(as_text(scope[found[1]]))[1:-1] if found[1] in scope else found[0]

    def filled(found: re.Match[str]) -> str:
        if not found[1]:
            return PLACEHOLDER.sub(escaped, found[0])
        return _one_value(scope[found[1]]) if found[1] in scope else found[0]

    return _STRING_OR_PLACEHOLDER.sub(filled, template)


def _one_value(value: Any) -> str:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(value)
            return value
    return _dump(value)


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_as_data)


def _as_data(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str)
