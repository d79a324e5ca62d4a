"""Small versions of `make chaos`, and proof that each of its checks can fail."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.chaos import replicas, single_server
from tests.chaos.approvals import AccessRequest
from tests.chaos.experiment import Options
from tests.chaos.orders import Order
from tests.chaos.report import check_pools
from tests.chaos.users import UserPool


def assert_no_faults(report, options):
    assert not report.faults, str(report)
    assert all(tally.counts["conversations"] >= options.conversations for tally in report.tallies)


async def test_one_server_loses_nothing_to_kills_and_a_full_disk(tmp_path):
    options = Options(conversations=20, kills=3, seed=1)
    assert_no_faults(await single_server.run(options, tmp_path), options)


@pytest.mark.usefixtures("postgres")  # For its skip; the run restarts a server of its own.
@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    "faults", [("freeze_primary",), ("restart_replicas", "restart_database")], ids=" ".join
)
async def test_two_replicas_lose_nothing(tmp_path, faults):
    options = Options(conversations=20, kills=1, seed=1)
    assert_no_faults(await replicas.run(options, tmp_path, faults), options)


@pytest.fixture
def pools():
    def create_pool(name):
        ids = dict.fromkeys(("person_id", "dm_id"), lambda person: f"{name}:{person}")
        return UserPool(SimpleNamespace(name=name, violations=[], notices=[], **ids), seed=1)

    return [create_pool(name) for name in ("slack", "discord", "telegram")]


@pytest.mark.parametrize(
    ("fault", "corrupt", "start_count"),
    [
        ("lost openers", lambda texts: [], 0),
        ("lost", lambda texts: texts[:-1], 1),
        ("wrong", lambda texts: [*texts[:-1], "s1 goes out: elsewhere"], 1),
        ("wrong", lambda texts: texts[::-1], 1),
        ("doubled posts", lambda texts: [texts[0], *texts], 1),
        ("repeated tools", lambda texts: texts, 2),
    ],
)
def test_each_fault_of_an_order_is_counted(pools, fault, corrupt, start_count):
    pools[0].orders.append(order := Order(pools[0], "s1", "ada", None, random))
    order.texts = corrupt(order.expected_texts)
    tally, *_ = check_pools(pools, Counter(s1=start_count))
    assert (+tally.counts, len(tally.faults)) == ({"conversations": 1, fault: 1}, 1)


@pytest.mark.parametrize(
    ("fault", "voter_indices", "revocation_count", "first_vote_count"),
    [
        (None, (0, 1), 1, 1),
        ("miscounted votes", (0, 0), 1, 1),
        ("lost votes", (0, 1), 1, 2),
        ("unrevoked grants", (0, 1), 0, 1),
        ("repeated tools", (0, 1), 2, 1),
    ],
)
def test_each_fault_of_an_approval_is_counted(
    pools, fault, voter_indices, revocation_count, first_vote_count
):
    pools[0].requests.append(request := AccessRequest(pools[0], pools, "a1", "granted", random))
    request.receive_post(SimpleNamespace(text="a1 is revoked"))
    for approver in request.approvers[:first_vote_count]:
        approver.pool.platform.notices.append((approver.person, "That is 1 of 2."))
    voters = "+".join(sorted(request.approvers[index].id for index in voter_indices))
    starts = Counter({f"grant,a1,{voters}": 1, "revoke,a1": revocation_count})
    tally, *_ = check_pools(pools, starts)
    assert +tally.counts == Counter(filter(None, ["approvals", fault]))
