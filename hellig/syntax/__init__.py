"""The line syntax: one step a line, shared by `StubCompiler` and flow files."""

from hellig.syntax.blocks import parse_program
from hellig.syntax.errors import ParseError
from hellig.syntax.writer import write_program

__all__ = ["ParseError", "parse_program", "write_program"]
