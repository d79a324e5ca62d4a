import pytest

from hellig import Runtime
from tests.fakes.openai import FakeOpenAI


class Person:
    """A two-method IO that gives prepared answers."""

    def __init__(self):
        self.answers = []
        self.shown = []

    def say(self, text):
        self.shown.append(text)

    def ask(self, prompt):
        self.shown.append(prompt)
        return self.answers.pop(0)


@pytest.fixture
def model(monkeypatch):
    for name in ("HELLIG_MODEL", "HELLIG_DAILY_TOKENS", "HELLIG_MODEL_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    with FakeOpenAI() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def person():
    return Person()


@pytest.fixture
def runtime(person):
    return Runtime(io=person)
