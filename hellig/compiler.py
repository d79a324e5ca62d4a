"""Compilers turn what a person wrote into a program."""

from collections.abc import Awaitable
from typing import Any, Protocol, runtime_checkable

from hellig.instructions import Instruction, Program
from hellig.syntax import parse_program


@runtime_checkable
class Compiler(Protocol):
    def compile(
        self, source: str, context: dict[str, Any] | None = None
    ) -> Program | Awaitable[Program]:
        """Return the program for `source`; it may be async.

        `context["history"]` lists recent `{"role", "content"}` entries, oldest first, without
        `source`. `context["variables"]` lists the names in scope, and `context["flows"]` maps
        a `Bot`'s flows by name.
        """


class StubCompiler:
    """Reads the line syntax, with no model. Whoever can type to it can call every tool."""

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        instructions = parse_program(source)
        if not instructions or instructions[-1].op != "done":
            instructions.append(Instruction.done())
        return Program(source, instructions)
