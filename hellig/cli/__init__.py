"""The `hellig` command."""

lazy from hellig.cli.commands import main

__all__ = ["main"]
