from hellig import Instruction, Runtime
from hellig.engine.workers import pruning
from tests.world import Scripted

ASK_FLOW = 'flow ask "A"\n  set kept 1\n  ask "Name?" -> name\n  say "hi {name}"\n'


def create_runtime(op):
    """Return a Runtime that has `op` as the custom op `it`."""
    return type("Custom", (Runtime,), {"_op_it": op})()


async def serve_op(world, op, runtime=None, before=(), after=()):
    """Serve a program that runs `op` as a custom op."""
    runtime = runtime or create_runtime(op)
    await world.serve(runtime=runtime, compiler=Scripted(go=[*before, Instruction("it"), *after]))


async def forget_chat(world, chat):
    return await world.engine.operations.forget_chat(chat, timeout=20)


async def prune_store(world):
    await pruning.prune(world.engine.store, world.engine.dispatcher, world.clock.now())
