import gc

import pytest

from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.postgres import postgres, postgres_url  # noqa: F401
from tests.world import World

PLATFORMS = {"slack": FakeSlack, "discord": FakeDiscord, "telegram": FakeTelegram}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # Imports leave little garbage.
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Keep collections to one test's objects. A scan of all takes longer than Slack's 3 s ack."""
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "hellig.db")


@pytest.fixture(params=PLATFORMS)
def platform_name(request):
    return request.param


@pytest.fixture
async def world(platform_name, store_url, tmp_path):
    """A loopback platform and a store, on which the test serves a bot."""
    platform = PLATFORMS[platform_name]()
    await platform.start()
    world = World(platform, store_url, tmp_path)
    yield world
    await world.stop()
    await platform.stop()
    assert platform.violations == []
