"""The bot that `hellig serve` runs in the end-to-end rows."""

from pathlib import Path

from hellig import Bot

bot = Bot(flows=Path(__file__).with_name("hi.flow"))
