"""What a run keeps of its program, and what its compiler and agents see of the chat."""

from hellig import Instruction
from tests.world import Scripted


async def test_a_run_keeps_its_program_through_a_redeploy(world):
    await world.serve('flow hi "H"\n  ask "Name?" -> name\n  say "old {name}"')
    await world.dm("ada", "hi")
    await world.stop()
    await world.serve('flow hi "H"\n  say new')
    assert await world.dm("ada", "Ada") == ["old Ada"]


async def test_the_compiler_sees_a_bounded_history_without_private_answers(world):
    secret = [Instruction.ask("PIN?", "_pin"), Instruction.ask("Name?", "name")]
    compiler = Scripted(go=secret)
    await world.serve(compiler=compiler)
    for text in ("go", "4417", "Ada", "next"):
        await world.dm("ada", text)
    contents = [entry["content"] for entry in compiler.calls[-1][1]["history"]]
    assert contents == ["go", "PIN?", "Name?", "Ada"]
    for n in range(30):
        await world.platform.dm("ada", f"turn {n}")
    await world.settle()
    history = compiler.calls[-1][1]["history"]
    assert (len(history), history[-1]) == (20, {"role": "assistant", "content": "echo turn 28"})
