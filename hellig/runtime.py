"""The one interpreter. It is synchronous; a `Bot` makes it durable from behind its IO."""

import contextlib
import dataclasses
import difflib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from types import CoroutineType
from typing import Any, Self

from hellig.agent import Agent, perform
from hellig.answers import BadAnswer, read_answer, read_default
from hellig.blocking import BlockingFrame
from hellig.cursor import Cursor
from hellig.errors import HaltError, RunError
from hellig.forms import describe_form
from hellig.frame import Effect, Frame, active, blocks
from hellig.instructions import BRANCHES, Instruction, Program
from hellig.io import IO, TerminalIO
from hellig.json_templates import render_argument
from hellig.locales import translate
from hellig.questions import STARTER, TYPES, Duration, Question, is_person_id, labels, seconds
from hellig.text import NO_VALUE, Text, mark_literal, render
from hellig.tools import Tool, get_decorated_tool
from hellig.values import Person

__all__ = ["HaltError", "Runtime"]


_INLINE_METHODS: list[Callable[..., Any]] = []


def _inline[F: Callable[..., Any]](method: F) -> F:
    """Register a method that never blocks. An override is a new function, so it is not inline."""
    _INLINE_METHODS.append(method)
    return method


class Runtime:
    """Runs programs. A subclass adds op `x` by defining `_op_x(self, **args)`."""

    classes: Mapping[str, type] = frozendict()
    """The forms that `ask type=NAME` can name. A `Bot` adds those in its `classes`."""

    def __init__(
        self,
        io: IO | None = None,
        *,
        agents: dict[str, Agent] | None = None,
        tools: dict[str, Callable[..., Any]] | None = None,
        scope: dict[str, Any] | None = None,
    ) -> None:
        self.agents = {} if agents is None else agents
        self._served = False  # A Bot has taken it, so there is no one IO or scope.
        self._functions = {} if tools is None else tools
        self._tools: dict[str, Tool] = {}
        self._io = TerminalIO() if io is None else io
        self._scope = {} if scope is None else scope

    def register_agent(self, agent: Agent) -> Self:
        if not isinstance(agent, Agent):
            raise TypeError("register_agent takes an Agent: Agent(name, instructions, function).")
        self.agents[agent.name] = agent
        return self

    def register_tool(
        self,
        name: str,
        fn: Callable[..., Any],
        *,
        approve: str | None = None,
        retry_safe: bool = False,
        retries: int = 0,
        timeout: Duration | None = None,
    ) -> Self:
        """`approve` is a role, or "starter". `retry_safe` lets it run again after a crash.

        A `Bot` repeats it `retries` times if it raises, and stops waiting after `timeout`.
        """
        if not callable(fn):
            raise TypeError(f"The tool {name!r} is not callable. Pass the function, uncalled.")
        if type(retries) is not int or retries < 0:
            raise ValueError(f"retries={retries!r} of the tool {name!r} must be 0 or more.")
        if decorated := get_decorated_tool(fn):  # Its approval holds under any name.
            fn, approve = decorated.function, approve or decorated.approve
        self._functions[name] = fn
        self._tools[name] = Tool(name, fn, approve, retry_safe, retries, seconds(timeout))
        return self

    def find_tool(self, function: Callable[..., Any]) -> Tool | None:
        """Return the tool that `function` is registered as, the one with `approve` if several."""
        if decorated := get_decorated_tool(function):
            return decorated
        names = [name for name, known in self._functions.items() if known == function]
        return max(map(self.tool, names), key=lambda tool: bool(tool.approve), default=None)

    def tool(self, name: str) -> Tool:
        """Return a tool with its signature and options."""
        function = _look_up("tool", name, self._functions)
        tool = self._tools.get(name) or Tool(name, function)
        if tool.function is not function:  # Replaced through `tools`; its approval still holds.
            tool = dataclasses.replace(tool, function=function, _converters={})
        self._tools[name] = tool
        return tool

    @property
    def tools(self) -> MutableMapping[str, Callable[..., Any]]:
        """The registered functions. During a run, calls through this are recorded effects."""
        if (frame := self._frame()) is None and not self._served:
            return self._functions
        return _RecordedTools(self, self._functions, frame)

    @property
    def io(self) -> IO:
        frame = self._frame(needed_for="io")
        return frame.io if frame else self._io

    @io.setter
    def io(self, io: IO) -> None:
        self._refuse_if_served("io")
        self._io = io
        if frame := self._frame():
            frame.io = io

    @property
    def scope(self) -> MutableMapping[str, Any]:
        frame = self._frame(needed_for="scope")
        return frame.scope if frame else self._scope

    @scope.setter
    def scope(self, scope: dict[str, Any]) -> None:
        self._refuse_if_served("scope")
        self._scope = scope
        if frame := self._frame():
            frame.scope = scope

    def give_to_bot(self) -> dict[str, Any]:
        """From now on each run has its own IO and scope. Return the variables that all share."""
        self._served = True
        return self._scope

    @classmethod
    def get_inline_ops(cls) -> frozenset[str]:
        """Return the ops that are marked as never blocking, so that they need no thread."""
        if cls.execute not in _INLINE_METHODS:
            return frozenset()
        methods = (name for name in dir(cls) if name.startswith("_op_"))
        return frozenset(name[4:] for name in methods if getattr(cls, name) in _INLINE_METHODS)

    def once[T](self, fn: Callable[[], T]) -> T:
        """In a custom op, call `fn` one time only, however often a `Bot` repeats the op."""
        name = getattr(fn, "__name__", "")
        result: T = perform(Effect("once", name, "", fn, blocks(fn), retry_safe=False))
        return result

    def run(self, program: Program) -> None:
        with self.running(), contextlib.suppress(HaltError):
            cursor = Cursor(program.instructions)
            while instruction := cursor.current:
                cursor.advance(self.execute(instruction))

    @contextlib.contextmanager
    def running(self, history: Iterable[dict[str, str]] = ()) -> Iterator[Frame]:
        """Enter a blocking run, unless this runtime is in a run already."""
        frame = self._frame() or BlockingFrame(self, self._io, self._scope, list(history))
        token = active.set(frame)
        try:
            yield frame
        finally:
            active.reset(token)

    @_inline
    def execute(self, instruction: Instruction) -> str | None:
        """Run one instruction. For an `if`, return the name of the branch to take."""
        op, args, scope = instruction.op, instruction.args, self.scope
        handler = getattr(self, f"_op_{op}", None)
        if handler is None:
            raise ValueError(f"Unknown op {op!r}. A Runtime subclass adds it as _op_{op}.")
        if op == "if":
            args = {key: value for key, value in args.items() if key not in BRANCHES}
        fill = render_argument if op == "tool" else render
        rendered = {key: _render(value, scope, fill, op != "set") for key, value in args.items()}
        branch = handler(**rendered)
        if isinstance(branch, CoroutineType):
            branch.close()
            raise TypeError(f"_op_{op} cannot be async. Use `def`, and put async work in a tool.")
        return branch if op == "if" else None

    @_inline
    def _op_say(self, text: str, only_to: str | None = None) -> None:
        text = text if isinstance(text, str) else str(text)
        if only_to is None:
            return self.io.say(text)
        value = getattr(only_to, "value", None)
        person = value.id if isinstance(value, Person) else str(only_to)
        if person != STARTER and not is_person_id(person):
            raise RunError(
                translate("I do not know whom this message is for, so I stopped."),
                "only_to= takes starter, a person id such as slack:U123, or a Person.",
            )
        with self.running() as frame:
            return frame.say_only_to(person, text)

    @_inline
    def _op_ask(
        self,
        prompt: str,
        var: str | None = None,
        choices: Any = None,
        type: str | None = None,
        by: str | None = None,
        each: str | None = None,
        timeout: float | str | None = None,
        remind: float | str | None = None,
        default: Any = None,
        answer: str | None = None,
        multiple: bool = False,
        private: bool = False,
    ) -> None:
        form = None
        if type and type not in TYPES:
            if type not in self.classes:
                known = ", ".join([*TYPES, *self.classes])
                raise ValueError(f"Unknown type {type!r}. Use one of {known}.")
            form, type = describe_form(self.classes[type]), None
        question = Question(
            prompt,
            var or "",
            labels(choices),
            type or "",
            by or "",
            each or "",
            seconds(timeout),
            seconds(remind),
            default,
        )
        question.is_multiple, question.form = bool(multiple), form
        question.is_private = bool(private or (form and form.has_secrets))
        question.default = read_default(question)
        if answer and not (by or each or type == "file" or form or private):
            try:
                value = read_answer(question, answer)
                return self._bind(var, mark_literal(value) if isinstance(value, str) else value)
            except BadAnswer as error:
                self.io.say(error.hint)
        with self.running() as frame:
            return self._bind(var, frame.ask(question))

    @_inline
    def _op_call(self, agent: str, prompt: str, var: str | None = None) -> None:
        self._bind(var, _look_up("agent", agent, self.agents).respond(prompt, **self.scope))

    @_inline
    def _op_tool(
        self, name: str, var: str | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> None:
        with self.running() as frame:
            self._bind(var, self.tool(name).run(frame, kwargs or {}))

    @_inline
    def _op_set(self, var: str, value: Any) -> None:
        self._bind(var, value)

    @_inline
    def _op_done(self) -> None:
        raise HaltError

    @_inline
    def _op_if(self, var: str, value: Any, test: str = "==") -> str:
        if test not in ("==", "!="):
            raise ValueError(f"Unknown comparison {test!r}. Use == or !=.")
        if var not in self.scope:
            raise RunError(translate("I cannot go on: the variable {name} has no value.", name=var))
        return "then" if _is_equal(self.scope[var], value) == (test == "==") else "else"

    def _bind(self, var: str | None, value: Any) -> None:
        if isinstance(value, Text) and value.value is not NO_VALUE:
            value = Text.of(value, value.spans, value.files)
        if var:
            self.scope[str(var)] = value

    def _frame(self, needed_for: str = "") -> Frame | None:
        frame = active.get()
        if frame is not None and frame.runtime is self:
            return frame
        if needed_for:
            self._refuse_if_served(needed_for)
        return None

    def _refuse_if_served(self, attribute: str) -> None:
        if self._served:
            raise RuntimeError(
                f"Under a Bot, each run has its own runtime.{attribute}. Read it in a tool, agent "
                "or op, or read a chat's variables with `await bot.session(chat)`."
            )


class _RecordedTools(MutableMapping[str, Callable[..., Any]]):
    def __init__(
        self, runtime: Runtime, functions: dict[str, Callable[..., Any]], frame: Frame | None
    ) -> None:
        self._runtime, self._functions, self._frame = runtime, functions, frame

    def __getitem__(self, name: str) -> Callable[..., Any]:
        tool = self._runtime.tool(name)
        if self._frame is None and not tool.approve:
            return tool.function

        @functools.wraps(tool.function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if (frame := active.get() or self._frame) is None:  # As in a thread of the app's own.
                raise RuntimeError(f"The tool {name} needs approval, so it runs only inside a run.")
            return tool.call(frame, *args, **kwargs)

        return call

    def __setitem__(self, name: str, function: Callable[..., Any]) -> None:
        self._functions[name] = function

    def __delitem__(self, name: str) -> None:
        del self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


def _look_up[T](kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Register it with register_{kind}."
        raise KeyError(f"Unknown {kind} {name}. {hint}")
    return known[name]


def _render(value: Any, scope: Mapping[str, Any], fill: Callable[..., str], deep: bool) -> Any:
    if isinstance(value, str):
        return fill(value, scope)
    if deep and type(value) is list:
        return [_render(item, scope, fill, deep) for item in value]
    if deep and type(value) is dict:
        return {key: _render(item, scope, fill, deep) for key, item in value.items()}
    return value


def _is_equal(actual: Any, expected: Any) -> bool:
    """Compare with what a flow wrote, where everything is text: 5.0 is `5`, True is `true`."""
    if isinstance(actual, Enum) and (expected == actual.name or _is_equal(actual.value, expected)):
        return True
    if isinstance(actual, bool) or actual is None:
        return str(actual).lower() == str(expected).lower()
    if isinstance(actual, int | float | Decimal):
        with contextlib.suppress(InvalidOperation):
            return Decimal(str(actual)) == Decimal(str(expected))
    return bool(actual == expected) or str(actual) == str(expected)
