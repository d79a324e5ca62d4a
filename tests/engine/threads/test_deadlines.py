from hellig.engine import limits
from tests.engine.helpers import ASK_FLOW


async def test_an_unanswered_question_ends_after_30_days_unless_it_has_a_default(world):
    flows = (
        ASK_FLOW + 'flow size "S"\n  ask "Size?" type=int timeout=1h default=5 -> n\n  say "{n}"'
    )
    await world.serve(flows)
    await world.dm("ada", "ask")
    await world.dm("ben", "size")
    await world.wait(29 * limits.DAY)
    assert world.texts[2:] == ["5"]
    await world.wait(limits.DAY)
    assert world.texts[3:] == ["Time ran out with no answer, so I stopped."]
    assert await world.scope(world.platform.dm_id("ada")) == {}
