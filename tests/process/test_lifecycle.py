import signal

import pytest

from tests.process.harness import Client, create_server, wait_for_empty_outbox


@pytest.fixture
async def server(tmp_path):
    async with create_server(tmp_path) as server:
        yield server


@pytest.fixture
def clients(server):
    return [Client(server, platform) for platform in server.platforms]


async def assert_greeting(client):
    conversation = await client.dm("fay", "greet name=Fay")
    await conversation.expect_post("Hello, Fay")


async def test_sigterm_finishes_the_current_steps_and_exits_0(server, clients):
    await server.start()
    conversations = [
        await client.dm("ada", f"slow job={client.name_job('last')}") for client in clients
    ]
    for client in clients:
        await client.wait_for_start(client.name_job("last"))
    server.send_signal(signal.SIGTERM)
    for platform in server.platforms:
        await platform.until(lambda platform=platform: not platform.connections)
    for client in clients:
        client.release_tool(client.name_job("last"))
    assert await server.wait_for_exit() == 0
    assert [conversation.texts for conversation in conversations] == [
        [f"{client.name_job('last')} ran"] for client in clients
    ]


@pytest.mark.parametrize("index", range(3), ids=["slack", "discord", "telegram"])
async def test_one_platforms_outage_stops_no_other(server, clients, index):
    await server.start()
    platform = clients.pop(index).platform
    await platform.stop()
    await server.wait_for_log(f"{platform.name.title()}: not connected")
    for client in clients:
        await assert_greeting(client)
    assert await server.terminate() == 0


async def test_it_starts_while_two_platforms_are_down(server, clients):
    for platform in server.platforms[:2]:
        await platform.stop()
    await server.start(server.platforms[2:])
    await assert_greeting(clients[2])


async def test_a_step_that_crashes_three_times_is_set_aside_and_blames_no_other(server, clients):
    await server.start()
    crashing, healthy = clients[:2]
    bystander = await healthy.dm("bob", "safe job=healthy")
    await healthy.wait_for_start("healthy")
    conversation = await crashing.dm("ada", "poison")
    await conversation.expect_post("Which job?")
    await wait_for_empty_outbox(server)
    await conversation.answer("poison")
    for _ in range(3):
        assert await server.wait_for_exit() == -signal.SIGKILL
        healthy.release_tool("healthy")
        await server.launch()
    await conversation.expect_post("I crashed 3 times on this message, so I have set it aside.")
    await bystander.expect_post("healthy ran")
    assert crashing.count_starts("poison") == 3
    await conversation.answer("greet")
    await conversation.expect_post("Name?")
