"""A file is stored with the step that returns it, once per chat."""

import pytest

from hellig import File, Runtime
from hellig.engine import limits
from tests.engine.helpers import forget_chat, prune_store

FLOW = """
flow report "Send a report"
  tool report -> file
  say "{file}"
"""


@pytest.fixture
async def served(world):
    report = File("report.txt", b"figures")
    await world.serve(FLOW, Runtime().register_tool("report", lambda: report))


@pytest.mark.usefixtures("served")
async def test_a_file_is_stored_even_if_its_first_transaction_fails(world):
    # Nothing can be inserted until the table is back, as on a full disk.
    await world.write("ALTER TABLE files RENAME TO renamed")
    failures = []
    world.engine.observer.failure = failures.append
    await world.platform.dm("ada", "report")
    await world.until(lambda: failures)
    await world.write("ALTER TABLE renamed RENAME TO files")
    await world.until(lambda: world.platform.shown, ticking=0.1)
    assert world.last.files == {"report.txt": b"figures"}


@pytest.mark.usefixtures("served")
async def test_a_file_that_a_tool_keeps_returning_outlives_the_first_chat_to_get_it(world):
    await world.dm("ada", "report")
    await forget_chat(world, world.platform.dm_id("ada"))
    await world.dm("bob", "report")
    assert world.last.files == {"report.txt": b"figures"}


@pytest.mark.parametrize("is_forwarded", [False, True])
@pytest.mark.parametrize("erasure", ["forget", "prune"])
async def test_a_file_in_two_chats_stays_in_one_when_the_other_is_erased(
    world, erasure, is_forwarded
):
    report = File("report.txt", b"figures")
    flows = """
    flow keep "K"
      tool report -> file
    flow later "L"
      ask "Now?" -> now
      say "{file}"
    """
    await world.serve(flows, Runtime().register_tool("report", lambda: report))
    ada, bob = map(world.platform.dm_id, ("ada", "bob"))
    await world.dm("ada", "keep")
    if is_forwarded:
        await world.bot.start("later", chat=bob, file=(await world.scope(ada))["file"])
        await world.settle()
    else:
        await world.dm("bob", "keep")
        await world.dm("bob", "later")
    if erasure == "forget":
        await forget_chat(world, ada)
    else:
        await world.dm("ada", "/reset")
        world.clock.advance(2 * limits.DAY)
        await prune_store(world)
    await world.dm("bob", "yes")
    assert world.last.files == {"report.txt": b"figures"}
    assert await world.rows("SELECT chat FROM files") == [(bob,)]


async def test_a_file_of_text_in_place_of_bytes_fails_its_step(world, caplog):
    await world.serve(FLOW, Runtime().register_tool("report", lambda: File("a.csv", "a\\b")))
    (notice,) = await world.dm("ada", "report")
    assert notice.startswith("I could not store the variable file.")
    assert "must be bytes, not str" in caplog.text
