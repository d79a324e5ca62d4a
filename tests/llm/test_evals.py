import json

import pytest
from click.testing import CliRunner

from evals.bfcl import main
from evals.cases import is_right
from tests.fakes.openai import calls, error, plan

PARAMETERS = {"type": "dict", "properties": {"r": {"type": "float"}}, "required": ["r"]}
CASE = {
    "id": "simple_1",
    "question": [[{"role": "user", "content": "Area of a circle of radius 2?"}]],
    "function": [{"name": "geo.area", "description": "Area.", "parameters": PARAMETERS}],
    "ground_truth": [{"geo.area": {"r": [2.0]}}],
}


def evaluate(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.jsonl").write_bytes(text.encode())
    return CliRunner().invoke(main, ["cases.jsonl"])


def test_each_method_is_counted_as_valid_and_as_right(model, tmp_path, monkeypatch):
    right = plan(("tool", {"name": "geo.area", "kwargs": {"r": 2}}))
    model.will(right, "It is 12.6.", calls(("geo_area", {"r": 3})))
    result = evaluate(tmp_path, monkeypatch, f"\ufeff{json.dumps(CASE)}\r\n\r\n")
    rows = [line.strip("| ").split(" | ")[:3] for line in result.stdout.splitlines()[2:]]
    assert rows == [["hellig", "1/1", "1/1"], ["plain", "0/1", "0/1"], ["native", "1/1", "0/1"]]


def test_a_failing_server_gives_no_score(model, tmp_path, monkeypatch):
    model.will(error(503))
    result = evaluate(tmp_path, monkeypatch, json.dumps(CASE))
    assert (result.exit_code, result.stdout) == (1, "")


def test_a_bad_line_is_located(tmp_path, monkeypatch):
    assert "cases.jsonl:2" in evaluate(tmp_path, monkeypatch, json.dumps(CASE) + "\n{}").stderr


@pytest.mark.parametrize(
    ("made", "right"),
    [
        ([{"city": "oslo"}, {"city": "New-York", "days": 1}], True),
        ([{"city": "New York"}, {"city": "Oslo"}], True),
        ([{"city": "Oslo"}], False),
        ([{"city": "Oslo"}, {"city": "Oslo"}], False),
        ([{"city": "Oslo"}, {"city": "New York", "days": True}], False),
        ([{"city": "Oslo", "days": 1}, {"city": "New York"}], False),
        ([{"city": "Oslo"}, {}], False),
    ],
)
def test_calls_must_match_one_to_one(made, right):
    expected = [{"f": {"city": ["Oslo"]}}, {"f": {"city": ["New York"], "days": ["", 1]}}]
    assert is_right([("f", arguments) for arguments in made], expected) is right
