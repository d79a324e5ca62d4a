import re
import subprocess
import sys

from hellig.state.records import create_id, create_run_id


def test_run_ids_rise_and_never_repeat():
    ids = [create_run_id() for _ in range(20_000)]
    assert ids == sorted(set(ids))
    assert all(re.fullmatch("[0-9a-f]{16}", id) for id in ids)


def test_random_ids_have_their_length_and_never_repeat():
    pairs = [(create_id(9), create_id(12)) for _ in range(1_000)]
    assert len({id for pair in pairs for id in pair}) == 2_000
    assert all(re.fullmatch("[0-9a-f]{18} [0-9a-f]{24}", " ".join(pair)) for pair in pairs)


def test_a_forked_child_repeats_none_of_its_parents_ids():
    source = (
        "import os; from hellig.state.records import create_id; "
        "create_id(); os.fork(); os.write(1, f'{create_id()} '.encode())"
    )
    output = subprocess.run([sys.executable, "-c", source], capture_output=True, check=True).stdout
    assert len(set(output.split())) == 2
