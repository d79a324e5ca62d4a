"""Compares what users saw, and what the tools logged, with what should have happened."""

from collections import Counter
from dataclasses import dataclass, field

MUST_BE_ZERO = (
    *("lost openers", "lost", "wrong", "lost votes", "miscounted votes", "unrevoked grants"),
    *("repeated tools", "doubled posts", "invalid requests"),
)
INFORMATIONAL = ("outcome unknown", "resent on request", "clicked again")
# A bot that is frozen or out of disk space acknowledges late, and the platforms record that.
_DEADLINE_VIOLATIONS = ("not acknowledged in time", "answered after 3 s")


@dataclass
class Tally:
    platform: str
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def add_fault(self, kind, detail, count=1):
        self.counts[kind] += count
        if count and (kind, self.platform) != ("doubled posts", "telegram"):
            self.faults.append(f"{self.platform}, {kind}: {detail}")


@dataclass
class Report:
    tallies: list[Tally]
    server_faults: list[str]
    events: Counter[str]
    seconds: float

    @property
    def faults(self):
        return self.server_faults + [fault for tally in self.tallies for fault in tally.faults]

    def __str__(self):
        rows = [("", *(tally.platform for tally in self.tallies))]
        for kind in ("conversations", "approvals", *MUST_BE_ZERO, *INFORMATIONAL):
            rows.append((kind, *(tally.counts[kind] for tally in self.tallies)))
        table = [f"{name:24}" + "".join(f"{cell:>10}" for cell in row) for name, *row in rows]
        events = ", ".join(f"{name}: {count}" for name, count in self.events.items())
        return "\n".join([*table, events, f"{self.seconds:.0f} s", *self.faults[:20]])


def check_pools(pools, starts: Counter[str]) -> list[Tally]:
    tallies = {
        pool.platform.name: Tally(pool.platform.name, Counter(pool.counts)) for pool in pools
    }
    for pool, tally in zip(pools, tallies.values(), strict=True):
        for order in pool.orders:
            order.check(tally, starts)
        for request in pool.requests:
            request.check(tallies, starts)
        for post in pool.stray_posts:
            tally.add_fault("wrong", f"a post outside its conversation, {post}")
        for violation in pool.platform.violations:
            if not violation.endswith(_DEADLINE_VIOLATIONS):
                tally.add_fault("invalid requests", violation)
    return list(tallies.values())
