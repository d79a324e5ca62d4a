"""Fixtures for the tests that are marked `synapse`."""

import pytest

from tests.matrix.platform import SynapsePlatform
from tests.matrix.synapse import Synapse

_SYNAPSE = pytest.StashKey[Synapse]()


@pytest.fixture
def synapse(request, tmp_path_factory):
    """One server for the whole process, whichever conftest imports this fixture."""
    config = request.config
    if _SYNAPSE not in config.stash:
        server = Synapse(tmp_path_factory.mktemp("synapse"))
        config.add_cleanup(server.kill)
        server.start()
        config.stash[_SYNAPSE] = server
    return config.stash[_SYNAPSE]


@pytest.fixture
async def matrix(synapse):
    async with SynapsePlatform(synapse) as platform:
        yield platform
