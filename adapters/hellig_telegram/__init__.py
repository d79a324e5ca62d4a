"""Telegram, by long polling or webhook."""

from hellig_telegram.adapter import TelegramAdapter
lazy from hellig_telegram.host import attach_host

__all__ = ["TelegramAdapter", "attach_host"]
