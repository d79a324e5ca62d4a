from dataclasses import dataclass
from typing import Literal

import pytest

from hellig import Agent, Runtime
from hellig.flows import load_flows


class Shop(Runtime):
    def _op_confirm(self, prompt, var):
        self.scope[var] = self.io.ask(prompt)

    def _op_ping(self):
        self.io.say("pong")


def deploy(service: str, env: Literal["staging", "prod"], replicas: int = 1):
    return f"{service} on {env}"


@dataclass
class Place:
    city: str
    floor: int = 0


def ship(to: Place):
    return to.city


@pytest.fixture
def runtime():
    shop = Shop().register_agent(Agent("writer")).register_tool("deploy", deploy)
    return shop.register_tool("ship", ship).register_tool("log", lambda **fields: None)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Save text or bytes as a.flow, and load it."""
    monkeypatch.chdir(tmp_path)

    def load(source):
        (tmp_path / "a.flow").write_bytes(source if isinstance(source, bytes) else source.encode())
        return load_flows("a.flow")

    return load
