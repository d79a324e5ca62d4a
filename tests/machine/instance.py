"""One engine from its start to its crash, on an event loop that iterates only when told to."""

import asyncio
import concurrent.futures
import contextlib
import sqlite3

from hellig import Instruction, Program, Runtime
from hellig.engine.service.engine import Engine
from hellig.store.sqlite import SQLiteStore
from tests.machine.platform import MemoryAdapter, MemoryAdapterWithHistory

CRASH_POINTS = ("before a commit", "after a commit", "a send", "a tool")


class Compiler:
    """Every message leads to one post, which shows the chat's previous task."""

    async def compile(self, source, context=None):
        if source.startswith("ask"):
            steps = [Instruction.ask(f"{source}?", "_reply"), Instruction.say("got {_reply}")]
        else:
            steps = [
                Instruction.tool("work", "_result", task=source),
                Instruction.say("did {_result} after {last}"),
                Instruction.set("last", source),
            ]
        return Program(source, steps)


class _VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Each iteration takes 2 ms, so that the engine's short delays do not depend on the machine."""

    _now = 0.0

    def time(self):
        self._now += 0.002
        return self._now


class _InlineExecutor(concurrent.futures.Executor):
    def submit(self, function, *args):
        future = concurrent.futures.Future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


class FaultInjectingStore(SQLiteStore):
    """The real store, with a crash point before and after each commit."""

    def __init__(self, instance):
        super().__init__(str(instance.path))
        self._instance = instance

    async def open(self, *, serving):
        await super().open(serving=serving)
        self.committer = self.reader = (
            _InlineExecutor()
        )  # So that a seed decides the order of events.

    def commit(self):
        self._instance.pass_crash_point("before a commit")
        if self._instance.failing_commits:
            self._instance.failing_commits -= 1
            self.database.rollback()
            raise sqlite3.OperationalError("database or disk is full")
        super().commit()
        self._instance.pass_crash_point("after a commit")


class Instance:
    """A crash copies what is committed to `snapshot_path`, and later effects are ignored."""

    def __init__(self, platform, clock, path, snapshot_path):
        self.path, self.snapshot_path = path, snapshot_path
        self.has_crashed = False
        self.crash_trigger: tuple[str, int] | None = (
            None  # Where to crash, and how often to pass first.
        )
        self.failing_commits = 0
        self._platform, self._clock = platform, clock
        runtime = Runtime().register_tool("work", self._work)
        adapter = MemoryAdapterWithHistory if platform.keeps_history else MemoryAdapter
        self.engine = Engine(
            FaultInjectingStore(self),
            runtime=runtime,
            compiler=Compiler(),
            defaults=runtime.give_to_bot(),
            adapters=[adapter(platform, self)],
            allowed=frozenset("*"),
            pacing=False,
            serving=True,
            clock=clock,
        )
        self._runner = asyncio.Runner(loop_factory=_VirtualTimeLoop)
        self._runner.run(self.engine.__aenter__())
        self._serving = self._runner.get_loop().create_task(self.engine.serve(asyncio.Event()))

    async def _work(self, task):
        if not self.has_crashed:
            self._platform.tool_starts[task] += 1
        self.pass_crash_point("a tool")
        await asyncio.sleep(0)
        return task

    def pass_crash_point(self, point):
        if self.crash_trigger and self.crash_trigger[0] == point:
            if self.crash_trigger[1]:
                self.crash_trigger = point, self.crash_trigger[1] - 1
            else:
                self.crash()

    def crash(self):
        if not self.has_crashed:
            self.has_crashed = True
            with (
                contextlib.closing(sqlite3.connect(self.path)) as committed,
                contextlib.closing(sqlite3.connect(self.snapshot_path)) as copy,
            ):
                copy.execute("PRAGMA synchronous=OFF")
                committed.backup(copy)

    def run_until_complete(self, work):
        self._runner.get_loop().run_until_complete(work)

    def run(self, iterations, seconds=0):
        async def iterate():
            self._clock.advance(seconds)
            for _ in range(iterations):
                await asyncio.sleep(0)

        self.run_until_complete(iterate())
        if self._serving.done() and not self.has_crashed:
            raise AssertionError("The engine stopped by itself.") from self._serving.exception()

    def close(self):
        async def shut_down():
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
            await self.engine.__aexit__()

        self.has_crashed, self.failing_commits = True, 0
        self._runner.run(shut_down())
        self._runner.close()
