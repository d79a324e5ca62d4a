"""Finds the forms that a Python flow asks for, and reports those that cannot be shown."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from hellig.flows.flow import Flow
from hellig.flows.problem import Problem
from hellig.flows.python_flow import PythonFlow
from hellig.forms import FormDefinitionError, describe_form, is_form_class


def check_forms(flow: Flow) -> Iterator[Problem]:
    if isinstance(flow, PythonFlow):
        for cls, path, line in _iterate_forms(inspect.unwrap(flow.function), set()):
            try:
                describe_form(cls)
            except FormDefinitionError as error:
                yield Problem(path, line, error.message, error.advice)


def _iterate_forms(function: Any, visited: set[object]) -> Iterator[tuple[type, str, int]]:
    """Yield the class of each `ask(type=...)` in `function` and in the coroutines that it names."""
    if function in visited or not isinstance(function, FunctionType):
        return
    visited.add(function)
    try:
        lines, first_line = inspect.getsourcelines(function)
        tree = ast.parse(textwrap.dedent("".join(lines)))
        names = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    except OSError, TypeError, SyntaxError, ValueError:
        return
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if getattr(call.func, "attr", "") == "ask" and "choices" not in options:
            if is_form_class(cls := _resolve_node(options.get("type"), names)):
                yield cls, function.__code__.co_filename, first_line + call.lineno - 1
        elif inspect.iscoroutinefunction(callee := _resolve_node(call.func, names)):
            yield from _iterate_forms(callee, visited)


def _resolve_node(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_resolve_node(node.value, names), node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None
