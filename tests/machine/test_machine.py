"""Whatever fails, each message is consumed once and in order, and stays in its chat."""

import itertools
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from hellig.state import records
from hellig.testing.clock import ManualClock
from tests.machine.instance import CRASH_POINTS, Instance
from tests.machine.platform import MemoryPlatform

THREADS = st.integers(0, 4)
ITERATIONS = st.sampled_from([60, 0, 1, 2, 3, 5, 8, 13, 21])  # Of the event loop, after an action.
CRASH_NOTICES = ("its outcome is unknown", "I have set it aside")


class Conversations(RuleBasedStateMachine):
    instance = None

    @initialize(keeps_history=st.booleans())
    def start(self, keeps_history):
        records._random.seed(0)  # Job ids decide the order of recovery.
        self.directory = tempfile.TemporaryDirectory()
        self.files = (Path(self.directory.name, f"{n}.db") for n in itertools.count())
        self.platform, self.clock = MemoryPlatform(keeps_history), ManualClock(1_800_000_000)
        self.threads = list(self.platform.threads.values())
        self.instance = Instance(self.platform, self.clock, next(self.files), next(self.files))

    def run(self, iterations, seconds=0):
        """Let the engine work. If it had crashed, another first takes over its store."""
        if self.instance.has_crashed:
            self.instance.close()
            self.platform.crash_count += 1
            if self.platform.keeps_history:
                self.platform.forget_what_history_holds()
            self.instance = Instance(
                self.platform, self.clock, self.instance.snapshot_path, next(self.files)
            )
        self.instance.run(iterations, seconds)

    @rule(index=THREADS, kind=st.sampled_from(["work", "ask"]), iterations=ITERATIONS)
    def write(self, index, kind, iterations):
        """Someone who is about to be asked a question waits for it, and then answers."""
        thread = self.threads[index]
        last = thread.written[-1] if thread.written else None
        if last and last.text.startswith("ask"):
            reply = next((post.text for post in thread.posts if post.anchor == last.id), None)
            kind = reply and ("answer" if reply.endswith("?") else kind)
        if kind:
            self.platform.write(thread, kind)
        self.run(iterations)

    @rule(index=THREADS, message_index=st.integers(0, 5), iterations=ITERATIONS)
    def redeliver(self, index, message_index, iterations):
        thread = self.threads[index]
        if thread.written:
            self.platform.unacknowledged.append(thread.written[message_index % len(thread.written)])
        self.run(iterations)

    @rule(point=st.sampled_from(CRASH_POINTS), skip_count=st.integers(0, 4), index=THREADS)
    def crash_at(self, point, skip_count, index):
        self.run(0)
        self.instance.crash_trigger = point, skip_count
        self.write(index, "work", 60)

    @rule()
    def crash_now(self):
        self.instance.crash()

    @rule(index=THREADS, iterations=ITERATIONS)
    def write_during_downtime_and_after(self, index, iterations):
        self.instance.crash()
        self.write(index, "work", 0)
        self.write(index, "work", iterations)

    @rule(count=st.integers(1, 3))
    def fail_commits(self, count):
        self.instance.failing_commits = count

    @rule(faults=st.lists(st.sampled_from(["lost", "dropped", "busy", "slow"]), max_size=3))
    def fail_sends(self, faults):
        self.platform.send_faults.extend(faults)

    @rule(seconds=st.sampled_from([0.5, 6]), iterations=ITERATIONS)
    def wait(self, seconds, iterations):
        self.run(iterations, seconds)

    @invariant()
    def no_tool_starts_twice(self):
        assert set(self.platform.tool_starts.values()) <= {1}

    @invariant()
    def each_message_gets_its_own_post_in_order(self):
        for thread in self.threads:
            posts = self.get_posts(thread)
            assert [p.anchor for p in posts] == [m.id for m in thread.written[: len(posts)]]
            previous = "{last}"
            for message, post in zip(thread.written, posts, strict=False):
                if any(notice in post.text for notice in CRASH_NOTICES):
                    assert self.platform.crash_count
                elif message.text.startswith("work"):
                    self.check_work(thread, message, post, previous)
                    previous = message.text
                else:
                    asks = message.addressed
                    assert post.text == (f"{message.text}?" if asks else f"got {message.text}")

    def check_work(self, thread, message, post, previous):
        did, _, after = post.text.partition(" after ")
        assert did == f"did {message.text}"
        assert self.platform.tool_starts[message.text] == 1
        # A channel's other thread may have finished in between, but never another chat's.
        neighbours = [t for t in self.threads if t is not thread]
        shared = [t for t in neighbours if t.address.chat == thread.address.chat]
        assert after in {previous, *(m.text for t in shared for m in t.written)}

    def get_posts(self, thread):
        """Without a way to look, a platform may get the same post twice in a row."""
        if self.platform.keeps_history:
            return thread.posts
        return [next(copies) for _, copies in itertools.groupby(thread.posts, lambda p: p.key)]

    def teardown(self):
        if not self.instance:
            return
        try:
            self.instance.crash_trigger, self.instance.failing_commits = None, 0
            self.platform.send_faults.clear()
            idle_count = 0
            for _ in range(200):
                self.run(30, seconds=6)
                idle_count = 0 if self.list_unanswered() else idle_count + 1
                if idle_count == 3:  # Long enough for a repeat to show.
                    break
            assert not self.list_unanswered()
            self.no_tool_starts_twice()
            self.each_message_gets_its_own_post_in_order()
        finally:
            self.instance.close()
            self.directory.cleanup()

    def list_unanswered(self):
        return [m.text for t in self.threads for m in t.written[len(self.get_posts(t)) :]]


TestConversations = Conversations.TestCase
TestConversations.settings = settings(
    max_examples=60,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("keeps_history", [True, False], ids=["history", "backlog"])
@pytest.mark.parametrize("point", CRASH_POINTS)
def test_a_crash_at_each_point_of_one_conversation(point, keeps_history):
    for skip_count in itertools.count():
        machine = Conversations()
        machine.start(keeps_history)
        machine.instance.crash_trigger = point, skip_count
        for kind in "work", "ask", "work", "work":  # The third becomes the answer.
            machine.run(60)
            machine.write(0, kind, 60)
        machine.teardown()
        if not machine.platform.crash_count:
            break
    assert skip_count >= 2


def test_the_same_actions_give_the_same_order_of_posts():
    def record_posts():
        machine, rng = Conversations(), random.Random(1)
        machine.start(keeps_history=True)
        for step in range(40):
            machine.write(rng.randrange(5), rng.choice(["work", "ask"]), rng.randrange(10))
            if step % 15 == 14:
                machine.crash_now()
        machine.teardown()
        return [(post.order, post.anchor) for thread in machine.threads for post in thread.posts]

    assert record_posts() == record_posts() != []
