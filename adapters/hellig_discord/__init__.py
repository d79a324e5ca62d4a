"""Hellig's Discord adapter."""

from hellig_discord.adapter import DiscordAdapter
lazy from hellig_discord.host import attach_host

__all__ = ["DiscordAdapter", "attach_host"]
