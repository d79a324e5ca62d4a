"""Draws a flow as a Mermaid flowchart."""

import re
from collections.abc import Sequence

from hellig.flows.flow import Flow
from hellig.flows.walk import binds, branch
from hellig.instructions import Instruction
from hellig.syntax import write_program

_LONGEST_TEXT = 80
# Quotes end a label; the rest would be read as HTML, an entity, Markdown, math or a directive.
_UNSAFE = re.compile(r"""[^\w\s.,?!=/{}'…→-]|(?<![^\W_])_|_(?![^\W_])""")
_SHAPES = {"ask": "[/{}/]", "if": "{{{}}}", "tool": "[[{}]]", "call": "[[{}]]", "done": "([{}])"}

Exit = tuple[str, str]
"""A node, and the label of the edge that leaves it."""


def diagram(flow: Flow) -> str:
    """Return Mermaid source with a node for each step."""
    title = f"/{flow.name}" + (f" at {flow.schedule.cron}" if flow.schedule else "")
    chart = _Chart()
    if exits := chart.draw(flow.instructions, [(chart.node(title, _SHAPES["done"], []), "")]):
        chart.node("done", _SHAPES["done"], exits)
    return "\n".join(["flowchart TD", *chart.nodes, *chart.edges])


class _Chart:
    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.edges: list[str] = []

    def node(self, text: str, shape: str, entries: Sequence[Exit]) -> str:
        name = f"n{len(self.nodes)}"
        label = _UNSAFE.sub(lambda found: f"#{ord(found[0])};", " ".join(text.split()))
        self.nodes.append(f"  {name}" + shape.format(f'"{label}"'))
        for source, edge in entries:
            self.edges.append(f"  {source} -->{f'|{edge}|' if edge else ''} {name}")
        return name

    def draw(self, steps: Sequence[Instruction], exits: list[Exit]) -> list[Exit]:
        """Draw `steps` after `exits`, and return the ends that are still open."""
        for step in steps:
            if not exits:
                break
            node = self.node(_describe(step), _SHAPES.get(step.op, "[{}]"), exits)
            if step.op == "if":
                exits = self.draw(branch(step, "then"), [(node, "yes")])
                exits += self.draw(branch(step, "else"), [(node, "no")])
            else:
                exits = [] if step.op == "done" else [(node, "")]
        return exits


def _describe(step: Instruction) -> str:
    args = {key: _shorten(value) for key, value in step.args.items()}
    if step.op == "if":
        return f"{args['var']} {args.get('test', '==')} {args['value']}"
    line = write_program([Instruction(step.op, args)]).replace('"', "'")
    return " → ".join(line.rsplit(" -> ", 1)) if binds(step) and step.op != "set" else line


def _shorten(value: object) -> object:
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + "…"
    return value
