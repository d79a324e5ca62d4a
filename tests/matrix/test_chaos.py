import pytest

from tests.chaos.experiment import Options
from tests.matrix import chaos

pytestmark = pytest.mark.synapse


@pytest.mark.timeout(300)
async def test_nothing_is_lost_or_repeated_when_the_bot_and_synapse_are_killed(tmp_path):
    result = await chaos.run(Options(conversations=12, kills=3, seed=1), tmp_path)
    assert not result.faults, str(result)
    assert result.tallies[0].counts["conversations"] == 12
    assert (result.events["kill -9"], result.events["kill -9 of Synapse"]) == (3, 1)
