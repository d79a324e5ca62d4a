import pytest

from tests.matrix.fixtures import matrix, synapse  # noqa: F401
from tests.world import World


class MatrixWorld(World):
    async def heard(self):
        await self.platform.wait_for_delivery()  # A probe message would double Synapse's work.


@pytest.fixture
def store_url(tmp_path):
    return str(tmp_path / "hellig.db")


@pytest.fixture
async def world(matrix, store_url, tmp_path):  # noqa: F811
    world = MatrixWorld(matrix, store_url, tmp_path)
    yield world
    await world.stop()
