"""Test a Bot's conversations on the real engine, with no platform, model or waiting."""

# Every pytest run loads the plugin in this package, and most never need the engine.
lazy from hellig.testing.chat import Chat
lazy from hellig.testing.model import ScriptedModel
lazy from hellig.testing.person import Person
lazy from hellig.testing.transcript import Line

__all__ = ["Chat", "Line", "Person", "ScriptedModel"]
