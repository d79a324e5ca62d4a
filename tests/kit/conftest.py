import pytest

from hellig import Bot

FLOWS = """
flow intro
  ask "Name?" -> name
  say "Hello, {name}, in {channel}."

flow ship
  ask "What?" -> _what
  ask "Ship {_what}?" choices=Yes,No by=release timeout=24h remind=10h -> verdict
  say "{_what}: {verdict}"

flow pick
  ask "Which?" choices=Red,Blue -> colour
  say "{user} likes {colour}."

flow twice
  ask "First?" timeout=1h default=a -> first
  ask "Second?" timeout=1h default=b -> second
  say "{first}{second}"

flow echo
  ask "File?" type=file -> file
  say "{file}"
"""


@pytest.fixture
def make_bot(tmp_path):
    def make(flows=FLOWS, **options):
        (tmp_path / "test.flow").write_text(flows)
        return Bot(flows=tmp_path, **{"roles": {"release": ["slack:U1"]}} | options)

    return make


@pytest.fixture
def chat(hellig, make_bot):
    return hellig(make_bot())
