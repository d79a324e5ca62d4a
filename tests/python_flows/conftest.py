import re

import pytest

from hellig import Bot


@pytest.fixture
def calls():
    return []


@pytest.fixture
def create_bot(calls):
    """Return a function that makes a Bot with a `work` tool, which records its argument."""

    def create_bot(**roles):
        bot = Bot(roles=roles)

        @bot.tool
        async def work(name: str) -> str:
            calls.append(name)
            return name

        return bot

    return create_bot


@pytest.fixture
def bot(create_bot):
    return create_bot(security=["slack:sam", "slack:sue", "slack:sid"])


@pytest.fixture
def few_cached_runs(monkeypatch):
    monkeypatch.setattr("hellig.engine.runs.stepper.CACHED_DRIVER_COUNT", 1)


def get_run_id(chat):
    """Return the id in the latest notice of a failure or a suspension."""
    return re.findall(r"\((?:error|run) (\w+)\)", str(chat))[-1]
