"""Simulated users of the Python flow: a requester in a DM, and an approver on each platform."""

import asyncio
from collections import Counter

from tests.chaos.orders import UNKNOWN, click_until, sleep_randomly

VARIANTS = ("granted", "cancelled after the grant", "denied", "cancelled after one vote")
_VOTE_NOTICE = "That is 1 of 2"
_REPEAT_NOTICE = "I already have your answer"


class Approver:
    def __init__(self, pool, person):
        self.pool, self.person, self.id = pool, person, pool.platform.person_id(person)
        self.posts = []
        self._is_asked = asyncio.Event()
        pool.recipients[pool.platform.dm_id(person)] = self

    def receive_post(self, post):
        self.posts.append(post)
        self._is_asked.set()

    @property
    def notices(self):
        return [text for person, text in self.pool.platform.notices if person == self.person]

    async def vote(self, label, rng, *, is_repeated=False):
        """Return once the bot has acknowledged the vote, and never click after that."""
        await self._is_asked.wait()
        await sleep_randomly(rng)
        post = self.posts[-1]
        if not post.buttons:
            return

        def is_acknowledged():
            notices = " ".join(self.notices)
            return (
                _VOTE_NOTICE in notices or _REPEAT_NOTICE in notices or not self.posts[-1].buttons
            )

        if is_repeated:
            await self.pool.platform.click(self.person, post, label)
        await click_until(self.pool, self.person, post, label, is_acknowledged)


class AccessRequest:
    """One run of `access`. Its first approver clicks twice, and its third never answers."""

    channel = None

    def __init__(self, pool, pools, number, variant, rng):
        self.number, self.person, self.variant = number, f"requester{number}", variant
        self._pool, self._rng = pool, rng
        self.approvers = [Approver(each, f"approver{number}") for each in rng.sample(pools, 3)]
        self.opener = None
        self.texts: list[str] = []
        self.outcome = ""
        self._is_granted = asyncio.Event()

    def receive_post(self, post):
        self.texts.append(post.text)
        if "is granted" in post.text:
            self._is_granted.set()
        elif "access?" not in post.text:
            self.outcome = "unknown" if UNKNOWN in post.text else "done"

    async def run(self):
        rng, (first, second, _) = self._rng, self.approvers
        seconds = 3600 if self.variant == "cancelled after the grant" else round(rng.random(), 2)
        ids = ",".join(approver.id for approver in self.approvers)
        request = f"access number={self.number} approvers={ids} seconds={seconds}"
        await self._pool.send_opener(self, request)
        await first.vote("Approve", rng, is_repeated=True)
        if self.variant != "cancelled after one vote":
            await second.vote("Deny" if self.variant == "denied" else "Approve", rng)
        if self.variant == "cancelled after the grant":
            await self._is_granted.wait()
        if self.variant.startswith("cancelled"):
            await sleep_randomly(rng)
            await self._pool.platform.dm(self.person, "!cancel")

    def check(self, tallies, starts):
        """Count faults in `tallies`, by platform name. `starts` counts the log's lines."""
        tally, number = tallies[self._pool.platform.name], self.number
        grants = Counter({k: n for k, n in starts.items() if k.startswith(f"grant,{number},")})
        revocation_count = starts[f"revoke,{number}"]
        notices = [notice for approver in self.approvers for notice in approver.notices]
        detail = f"{number} ({self.variant}) saw {self.texts} and {notices}, with {list(grants)}"
        tally.counts["approvals"] += 1
        tally.counts["outcome unknown"] += self.outcome == "unknown"
        voters = "+".join(sorted(approver.id for approver in self.approvers[:2]))
        is_approved = self.variant in VARIANTS[:2]
        if grants.keys() - ({f"grant,{number},{voters}"} if is_approved else set()):
            tally.add_fault("miscounted votes", detail)
        elif sum(_VOTE_NOTICE in notice for notice in notices) > 1:
            tally.add_fault("lost votes", detail)
        elif not self.outcome:
            tally.add_fault("lost" if self.texts else "lost openers", detail)
        elif self.outcome == "done" and not self._has_expected_ending(bool(grants)):
            tally.add_fault("wrong", detail)
        is_reported = any(text.startswith("revoke ") and UNKNOWN in text for text in self.texts)
        if grants and not (revocation_count or is_reported):
            tally.add_fault("unrevoked grants", detail)
        repeat_count = max(grants.total() - 1, 0) + max(revocation_count - 1, 0)
        tally.add_fault("repeated tools", detail, repeat_count)
        tally.add_fault("doubled posts", detail, len(self.texts) - len(set(self.texts)))
        for approver in self.approvers:
            tally, posts = tallies[approver.pool.platform.name], approver.posts
            tally.add_fault("doubled posts", f"a copy of {detail}", len(posts[1:]))
            if self.outcome and posts and posts[-1].buttons:
                tally.add_fault("wrong", f"a copy still has its buttons: {detail}")

    def _has_expected_ending(self, was_granted):
        endings = {
            "granted": "is revoked",
            "denied": f"Denied by {self.approvers[1].person.title()}",
        }
        ending = endings.get(self.variant, "Cancelled.")
        return ending in self.texts[-1] and was_granted == (self.variant in VARIANTS[:2])
