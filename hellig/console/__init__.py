"""The web console: runs, flows, the audit trail and health, rendered on the server."""

from hellig.console.app import add_console
from hellig.console.authentication import Authenticator

__all__ = ["Authenticator", "add_console"]
