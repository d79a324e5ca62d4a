"""Hellig's Slack adapter."""

from hellig_slack.adapter import SlackAdapter
lazy from hellig_slack.host import attach_host

__all__ = ["SlackAdapter", "attach_host"]
