"""Turns a model's reply into a program, or into the list of what is wrong with it."""

import dataclasses
from collections.abc import Collection, Iterator

from hellig.errors import RunError
from hellig.flows import check_program
from hellig.flows.walk import branch, every_step, placeholders
from hellig.instructions import BRANCHES, Instruction, Program
from hellig.llm.decoding import InvalidPlanError, decode_plan
from hellig.llm.plan_schema import PlanSchema
from hellig.llm.replies import Json
from hellig.llm.schemas import find_non_string_arguments
from hellig.locales import translate
from hellig.runtime import Runtime
from hellig.text import PLACEHOLDER

MAX_STEPS = 50

_OPS = ("say", "ask", "call", "tool", "set", "if", "done")
_FORBIDDEN_ASK_ARGUMENTS = ("by", "each", "answer")


def read_plan(
    reply: str, source: str, plan_schema: PlanSchema, runtime: Runtime, variables: Collection[str]
) -> Program:
    """Return the checked program in `reply`, or raise `InvalidPlanError`."""
    steps = decode_plan(reply, plan_schema)
    if not steps:
        raise InvalidPlanError("The plan has no steps. Add one, such as say.")
    flow_steps: list[Instruction] = []
    actions = [step for step in steps if step.op != "done"]
    if actions and actions[-1].op == "flow" and all(step.op == "say" for step in actions[:-1]):
        steps, flow_steps = actions[:-1], _expand_flow(actions[-1].args, source, plan_schema)
    problems = [
        error for step in every_step(steps) for error in _find_forbidden_features(step)
    ] or [
        f"{problem.message} {problem.suggestion}"
        for problem in check_program(
            steps,
            runtime,
            tools=plan_schema.tools,
            agents=plan_schema.agents,
            bound=variables,
            most_steps=MAX_STEPS,
        )
    ]
    if problems := problems or [
        f for step in every_step(steps) for f in _find_argument_errors(step, runtime)
    ]:
        raise InvalidPlanError("\n".join(list(dict.fromkeys(problems))[:10]))
    if not flow_steps and steps[-1].op != "done":
        steps.append(Instruction.done())
    return Program(source, _ensure_reply(steps + flow_steps)[0])


def _ensure_reply(
    steps: list[Instruction], is_tail: bool = True, has_effect: bool = False
) -> tuple[list[Instruction], bool]:
    """Add a `say` to each path through `steps` that would end the run without a post.

    `is_tail` means that the run ends after `steps`, and `has_effect` that an earlier step did
    work. Also return whether some path continues past `steps` without a post.
    """
    result: list[Instruction] = []
    for index, step in enumerate(steps):
        remaining = steps[index + 1 :]
        if step.op == "done":
            return [*result, _create_fallback_reply(has_effect), step, *remaining], False
        if step.op == "if":
            is_last = remaining[0].op == "done" if remaining else is_tail
            branches = {n: _ensure_reply(branch(step, n), is_last, has_effect) for n in BRANCHES}
            is_silent = any(silent for _, silent in branches.values())
            step = dataclasses.replace(
                step, args=step.args | {n: body for n, (body, _) in branches.items()}
            )
        else:  # An `ask` with a preset answer posts nothing. A flow's custom op may post.
            is_silent = step.op in ("tool", "call", "set") or "answer" in step.args
        result.append(step)
        if not is_silent:
            return [*result, *_create_empty_result_reply(step), *remaining], False
        has_effect = True
    return ([*result, _create_fallback_reply(has_effect)], False) if is_tail else (result, True)


def _create_empty_result_reply(step: Instruction) -> list[Instruction]:
    """Return the steps to follow a `say "{var}"`, which posts nothing if `var` is empty."""
    text = str(step.args.get("text")).strip()
    if step.op != "say" or not PLACEHOLDER.fullmatch(text):
        return []
    # The rendered text is compared, since `==` on a value such as a DataFrame gives no bool.
    notice = Instruction.say(translate("The result was empty."))
    return [Instruction.set("_posted", text), Instruction.if_("_posted", "==", "", [notice])]


def _create_fallback_reply(has_effect: bool) -> Instruction:
    return Instruction.say(
        translate("Done.") if has_effect else translate("I found nothing to do for that.")
    )


def _find_forbidden_features(step: Instruction) -> Iterator[str]:
    """Find what a flow's author may write, but a model may not."""
    if step.op == "flow":
        yield "A flow must be the plan's only step."
    elif step.op not in _OPS:
        yield f"There is no op {step.op[:40]!r}. Use one of: {', '.join(_OPS)}."
    elif step.op == "say" and _is_blank_or_structured(step.args.get("text", "")):
        yield "say needs a text."
    elif step.op == "say" and "only_to" in step.args:
        yield "A plan may not set only_to. Remove it."
    elif step.op == "ask":
        yield from (
            f"A plan may not set {k}. Remove it."
            for k in _FORBIDDEN_ASK_ARGUMENTS
            if k in step.args
        )
    elif step.op in ("tool", "call") and placeholders(
        step.args.get("name") or step.args.get("agent")
    ):
        yield "The name of a tool or an agent cannot hold a {variable}."


def _is_blank_or_structured(value: object) -> bool:
    return isinstance(value, dict | list) or not str(value).strip()


def _find_argument_errors(step: Instruction, runtime: Runtime) -> Iterator[str]:
    if step.op == "tool":
        yield from find_non_string_arguments(
            runtime.tool(step.args["name"]), step.args["kwargs"] or {}
        )


def _expand_flow(args: Json, source: str, plan_schema: PlanSchema) -> list[Instruction]:
    name, answers = args.get("name"), args.get("answers", {})
    if not isinstance(name, str) or name not in plan_schema.flows:
        raise InvalidPlanError(
            f"There is no such flow. Flows: {', '.join(plan_schema.flows) or 'none'}."
        )
    if not isinstance(answers, dict) or args.keys() - {"name", "answers"}:
        raise InvalidPlanError("flow takes only a name, and answers as an object.")
    if nested := [key for key, value in answers.items() if isinstance(value, dict | list)]:
        raise InvalidPlanError(f"The answer {nested[0][:40]!r} must be one string, or null.")
    given = {key: str(value) for key, value in answers.items() if value not in (None, "")}
    if placeholders(given):
        raise InvalidPlanError(
            "A flow's answers cannot hold a {variable}. Use null, and the flow asks."
        )
    try:
        return plan_schema.flows[name].program(source, given).instructions
    except RunError as error:
        raise InvalidPlanError(error.notice) from None
