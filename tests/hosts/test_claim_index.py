from hellig.engine.claim_index import LEASE_SECONDS, RETENTION_SECONDS, ClaimIndex, compute_key

KEY = compute_key("D1")
LATER = 1000 + LEASE_SECONDS + 1


def create_index():
    index = ClaimIndex("slack")
    index.activate([KEY], 1000)
    return index


def test_a_key_stays_active_until_it_is_found_idle_after_its_lease():
    index = create_index()
    index.deactivate(KEY, 1001)
    assert index.find_active_key("D1", "", LATER) == KEY
    index.deactivate(KEY, LATER)
    assert index.find_active_key("D1", "", LATER) == ""
    assert index.find_active_key("D1", "", 1001) == KEY  # A redelivery.


def test_an_activation_during_a_check_wins():
    index = create_index()
    index.activate([KEY], LATER)
    index.deactivate(KEY, LATER)
    assert index.find_active_key("D1", "thread", 10 * LATER) == KEY


def test_eviction_keeps_waiting_threads():
    index, other_key = create_index(), compute_key("C1", "1.2")
    index.activate([other_key], 1000)
    index.evict({other_key}, LATER + RETENTION_SECONDS)
    assert index.find_active_key("D1", "", 0) == ""
    assert index.find_active_key("C1", "1.2", 2 * RETENTION_SECONDS) == other_key
    assert index.find_active_key("C1", "3.4", 0) == ""
