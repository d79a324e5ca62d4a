from tests.engine.helpers import ASK_FLOW, forget_chat


async def test_forget_erases_one_chat_and_no_other(world):
    await world.serve(ASK_FLOW)
    for person, text in [("ada", "ask"), ("ada", "Ada"), ("ada", "ask"), ("ben", "ask")]:
        await world.dm(person, text)
    chat = world.platform.dm_id("ada")
    assert await forget_chat(world, chat)
    assert not await forget_chat(world, chat)
    assert await world.scope(chat) == {}
    assert await world.dm("ben", "Ben") == ["hi Ben"]
