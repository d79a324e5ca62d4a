"""Finds the mistakes in flows and plans before any of their steps run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hellig.flows.check_forms import check_forms
from hellig.flows.check_placeholders import check_placeholders
from hellig.flows.check_python import check_options
from hellig.flows.check_steps import StepChecker
from hellig.flows.check_variables import VariableChecker
from hellig.flows.flow import Flow, Flows, command
from hellig.flows.problem import Problem
from hellig.flows.walk import ALWAYS_READABLE, binds, every_step, reads
from hellig.instructions import BRANCHES, Instruction
from hellig.questions import ANYONE, STARTER
from hellig.runtime import Runtime
from hellig.syntax.blocks import DEEPEST
from hellig.syntax.errors import excerpt

BUILT_IN_COMMANDS = ("cancel", "status", "help", "reset", "whoami", "plan")
MOST_STEPS = 100_000


def check_flows(flows: Flows, runtime: Runtime, roles: Collection[str] = ()) -> list[Problem]:
    """Return all that is wrong with a bot's flows and its tools' approvals, in file order."""
    checker = StepChecker(runtime, roles)
    problems = list(flows.problems)
    every = sorted([*flows.every, *flows.broken], key=lambda flow: (flow.path, flow.line))
    sound = []
    for flow in every:
        if fault := _shape(flow.instructions, MOST_STEPS):
            problems.append(Problem(flow.path, flow.line, *fault))
        else:
            sound.append(flow)
    shared = {
        var for flow in sound for step in every_step(flow.instructions) if (var := binds(step))
    }
    for flow in sound:
        problems += _problems(flow.instructions, flow.path, checker, None, shared)
    problems += _names(every)
    problems += [problem for flow in every for problem in check_options(flow, roles)]
    problems += [problem for flow in every for problem in check_forms(flow)]
    problems.sort(key=lambda problem: (problem.path, problem.line))
    used_ops = {step.op for flow in sound for step in every_step(flow.instructions)}
    for op in checker.list_ops():
        if op not in used_ops:  # A compiler may still emit it.
            location = _defined_at(getattr(runtime, f"_op_{op}"))
            problems += [Problem(*location, *fault) for fault in checker.check_handler(op)]
    for tool in map(runtime.tool, list(runtime.tools)):
        for message, advice in checker.role(tool.approve or STARTER, STARTER, ANYONE):
            cause = f"{message} The tool {tool.name} needs its approval."
            problems.append(Problem(*_defined_at(tool.function), cause, advice))
    return problems


def check_program(
    instructions: Sequence[Instruction | Mapping[str, Any]],
    runtime: Runtime,
    *,
    roles: Collection[str] = (),
    tools: Collection[str] | None = None,
    agents: Collection[str] | None = None,
    bound: Collection[str] | None = None,
    most_steps: int = MOST_STEPS,
) -> list[Problem]:
    """Return all that is wrong with a program. It may be malformed in any way.

    `tools` and `agents` allow only those names. `bound` names every variable that is there at
    the start; without it, a name that the program never binds is taken to be an input.
    """
    if fault := _shape(instructions, most_steps):
        return [Problem("", 0, *fault)]
    steps = [Instruction.of(step) for step in instructions]
    checker = StepChecker(runtime, roles, tools, agents)
    problems = _problems(steps, "", checker, None if bound is None else dict.fromkeys(bound), ())
    return sorted(problems, key=lambda problem: problem.line)


def _problems(
    steps: Sequence[Instruction],
    path: str,
    checker: StepChecker,
    bound: Collection[str] | None,
    shared: Collection[str],
) -> Iterator[Problem]:
    variables = {*ALWAYS_READABLE, *(bound or ())}
    for step in every_step(steps):
        variables.update(filter(None, (binds(step), *reads(step))))
    for step in every_step(steps):
        malformed = check_placeholders(step, variables, has_inputs=bound is None)
        for message, suggestion in (*checker.faults(step), *malformed):
            yield Problem(path, step.line, message, suggestion)
    for step, message, suggestion in VariableChecker(steps, bound, shared).faults():
        yield Problem(path, step.line, message, suggestion)


def _shape(steps: object, most_steps: int) -> tuple[str, str] | None:
    """Find what would make the program unsafe to walk: its form, its depth or its length."""
    malformed = "The program is not a list of steps.", 'Give each step as {"op": …, "args": {…}}.'
    stack, count = [(steps, 0)], 0
    while stack:
        block, depth = stack.pop()
        if not isinstance(block, list | tuple):
            return malformed
        if depth > DEEPEST:
            return f"ifs nest at most {DEEPEST} deep.", "Move this logic into a tool."
        if (count := count + len(block)) > most_steps:
            return f"The program has more than {most_steps:,} steps.", "Make it shorter."
        for step in block:
            if isinstance(step, Mapping) and "op" in step:
                step = Instruction.of(step)
            if not (
                isinstance(step, Instruction)
                and isinstance(step.op, str)
                and isinstance(step.args, dict)
            ):
                return malformed
            if step.op == "if":
                stack += [(step.args.get(name) or (), depth + 1) for name in BRANCHES]
    return None


def _names(flows: Sequence[Flow]) -> Iterator[Problem]:
    taken: dict[str, Flow] = {}
    for flow in flows:
        first = taken.setdefault(command(flow.name), flow)
        if command(flow.name) in BUILT_IN_COMMANDS:
            message = f"/{flow.name.lower()} is a built-in command."
        elif flow.name and first is not flow:
            message = f"The name {excerpt(flow.name)} is taken, at {first.path}:{first.line}."
        else:
            continue
        yield Problem(flow.path, flow.line, message, "Give this flow another name.")


def _defined_at(function: object) -> tuple[str, int]:
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)
