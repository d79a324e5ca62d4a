import asyncio
import inspect

import pytest

from tests.process import scenarios
from tests.process.harness import RestartBarrier, create_server
from tests.process.server import PLATFORMS

SCENARIOS = [
    scenario
    for name, scenario in inspect.getmembers(scenarios, inspect.iscoroutinefunction)
    if scenario.__module__ == scenarios.__name__ and not name.startswith("_")
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    async def run_scenarios():
        async with create_server(tmp_path_factory.mktemp("kills")) as server:
            return server, await RestartBarrier(server).run_scenarios(SCENARIOS)

    return asyncio.run(run_scenarios())


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(results, scenario, platform):
    _, tasks = results
    tasks[scenario, platform].result()


def test_no_kill_leads_to_a_traceback_or_an_invalid_request(results):
    server, _ = results
    assert "Traceback" not in "".join(server.log)
    assert [violation for each in server.platforms for violation in each.violations] == []
