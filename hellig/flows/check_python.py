"""Finds the mistakes in a flow's options, and what may not replay in a Python flow's code."""

import ast
import inspect
import re
import textwrap
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

from hellig.flows.flow import FLOW_NAME, NOBODY, Flow
from hellig.flows.problem import Problem
from hellig.flows.python_flow import PythonFlow
from hellig.syntax.errors import excerpt, suggest

_TOOL = "Call it in a @bot.tool function."
_ADVICE = {
    r"time\.sleep": ("blocks", "Use await asyncio.sleep(...)."),
    r"time\.(time|monotonic|perf_counter|localtime|gmtime)(_ns)?"
    r"|datetime\..*\.(now|today|utcnow)": (
        "reads a clock, which differs on replay",
        "Use ctx.get_time().",
    ),
    r"(random|secrets)\..*|uuid\.uuid[1467]|os\.urandom": ("differs on replay", _TOOL),
    r"open|input|(requests|httpx2?|aiohttp|subprocess|socket|shutil|smtplib|sqlite3)\..*"
    r"|urllib\.request\..*|os\.(system|popen|remove|listdir)|asyncio\.to_thread": (
        "does I/O, which every replay would repeat",
        _TOOL,
    ),
}


def check_options(flow: Flow, roles: Collection[str]) -> Iterator[Problem]:
    if flow.allow and flow.allow != NOBODY and flow.allow not in roles:
        advice = suggest(flow.allow, [*roles, NOBODY], "Add it to the bot: Bot(roles={...}).")
        yield Problem(flow.path, flow.line, f"Unknown role {excerpt(flow.allow)}.", advice)
    if isinstance(flow, PythonFlow):
        if not re.fullmatch(FLOW_NAME, flow.name):
            advice = "Pass name= with up to 32 letters, digits, _ or -."
            yield Problem(flow.path, flow.line, f"{excerpt(flow.name)} is no flow name.", advice)
        for fault in flow.schedule.faults() if flow.schedule else ():
            yield Problem(flow.path, flow.line, *fault)


def find_warnings(flow: PythonFlow) -> Iterator[Problem]:
    """Yield each clock, source of randomness and I/O call in the flow's own body."""
    function = inspect.unwrap(flow.function)
    try:
        lines, first_line = inspect.getsourcelines(function)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except OSError, TypeError, SyntaxError:
        return
    for call in _iterate_calls(getattr(tree.body[0], "body", [])):
        name = _resolve_name(call.func, function.__globals__)
        for pattern, (fault, advice) in _ADVICE.items():
            if re.fullmatch(pattern, name):
                message = f"The flow {flow.name} calls {name}, which {fault}."
                yield Problem(flow.path, first_line + call.lineno - 1, message, advice)


def _iterate_calls(nodes: list[ast.AST]) -> Iterator[ast.Call]:
    for node in nodes:
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, ast.Lambda | ast.FunctionDef):  # These may be for ctx.run_tool.
            yield from _iterate_calls(list(ast.iter_child_nodes(node)))


def _resolve_name(node: ast.expr, names: dict[str, Any]) -> str:
    """Return a called name as its module spells it, whatever the import was."""
    if isinstance(node, ast.Attribute):
        return f"{_resolve_name(node.value, names)}.{node.attr}"
    if not isinstance(node, ast.Name):
        return "?"
    if node.id not in names:
        return node.id if node.id in ("open", "input") else "?"
    if isinstance(value := names[node.id], ModuleType):
        return value.__name__
    owner = type(getattr(value, "__self__", None))  # `random.choice` is a method.
    module = getattr(value, "__module__", None) or owner.__module__
    return f"{module.lstrip('_')}.{getattr(value, '__name__', '?')}"
