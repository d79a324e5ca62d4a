import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load_app(monkeypatch, tmp_path):
    """Import the example app afresh, from another folder, with only these settings."""

    def load(**settings):
        roles = "ROLE_RELEASE", "ROLE_TEAM", "ROLE_FINANCE", "ROLE_ADMIN"
        for name in ("OPENAI_API_KEY", "STANDUP_CHAT", *roles):
            monkeypatch.setenv(name, settings.pop(name, ""))
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        return runpy.run_path(str(EXAMPLES / "app.py"))["bot"]

    return load


@pytest.fixture
def bot(load_app):
    return load_app()


@pytest.fixture
def load_example():
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))["bot"]
