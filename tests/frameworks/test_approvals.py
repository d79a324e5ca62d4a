"""What holds for every framework."""

import json
import random
import sqlite3
import zlib

import pytest

from hellig import Markdown, secrets
from tests.fakes.openai import calls, error
from tests.frameworks.shop import Receipt, create_openai_agent

LOOK_UP = "look_up", {"order": "A1"}
REFUND = "refund", {"order": "A1", "amount": 40}
OTHER_REFUND = "refund", {"order": "B2", "amount": 900}


def get_tool_results(model):
    return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]


def test_an_approved_call_runs_once_after_a_kill(start, create_agent, shop, model):
    model.will(calls(LOOK_UP, REFUND), "It is **refunded**.")
    app = start(lambda: create_agent(shop))
    assert app.chat.expect("Run refund?").text.startswith("Run refund?\norder: A1\namount: 40")
    app.ada.clicks("Approve")
    app.chat.expect("You started this")
    app.replace_process()
    assert ("refund", "A1", 40) not in shop.calls

    app.bob.clicks("Approve")
    output = app.get_output()
    assert (output, type(output)) == ("It is **refunded**.", Markdown)
    assert sorted(shop.calls) == [("look_up", "A1"), ("refund", "A1", 40)]
    assert sorted(get_tool_results(model)) == ["paid", "refunded A1"]
    assert len(model.requests) == 2


def test_a_denial_goes_to_the_agent_which_may_ask_again(start, create_agent, shop, model):
    model.will(calls(OTHER_REFUND), calls(REFUND), "Done.")
    app = start(lambda: create_agent(shop))
    app.bob.clicks("Deny")
    assert "Denied by Bob" in get_tool_results(model)[0]
    assert shop.calls == []
    app.chat.expect("Run refund?", "amount: 40")
    app.bob.clicks("Approve")
    assert app.get_output() == "Done."
    assert shop.calls == [("refund", "A1", 40)]


def test_two_pending_calls_are_decided_separately(start, create_agent, shop, model):
    model.will(calls(OTHER_REFUND, REFUND), "Done.")
    app = start(lambda: create_agent(shop))
    large, small = app.chat.expect("amount: 900"), app.chat.expect("amount: 40")
    app.bob.clicks("Approve", on=small)
    app.replace_process()
    assert shop.calls == []
    app.bob.clicks("Deny", on=large)
    assert app.get_output() == "Done."
    assert shop.calls == [("refund", "A1", 40)]


def test_a_kill_during_the_resume_never_repeats_the_tool(start, create_agent, shop, model):
    model.will(calls(REFUND), "Done.", "Done again.")
    app = start(lambda: create_agent(shop))
    with app.chat.crash_in_tool("refund"):
        app.bob.clicks("Approve")
    app.chat.expect("refund was interrupted by a restart, so its outcome is unknown")
    with pytest.raises(ValueError, match="the tool refund"):
        app.chat.run(app.bot.retry_run, app.run_id)
    assert shop.calls == [("refund", "A1", 40)]


def test_a_failure_is_retried_only_before_an_approved_call(start, create_agent, shop, model):
    model.will(error(400), calls(REFUND), error(400), "Done.")
    app = start(lambda: create_agent(shop))
    app.chat.expect(f"error {app.run_id}")
    app.chat.run(app.bot.retry_run, app.run_id)
    app.bob.clicks("Approve")
    app.chat.expect(f"error {app.run_id}")
    with pytest.raises(ValueError, match="the tool refund"):
        app.chat.run(app.bot.retry_run, app.run_id)
    assert shop.calls == [("refund", "A1", 40)]


def test_typed_output_keeps_its_class(start, create_agent, shop, model):
    receipt = {"order": "A1", "amount": 40}
    tool_name = "final_result" if "pydantic" in create_agent.__name__ else "Receipt"
    is_text = create_agent is create_openai_agent
    model.will(calls(REFUND), json.dumps(receipt) if is_text else calls((tool_name, receipt)))
    app = start(lambda: create_agent(shop, Receipt), stream=True)
    app.bob.clicks("Approve")
    assert app.get_output() == Receipt(**receipt)
    assert "{" not in str(app.chat)


def test_state_over_the_value_limit_survives(start, create_agent, shop, model):
    shop.order_text = random.Random(0).randbytes(1_100_000).hex()
    model.will(calls(LOOK_UP), calls(REFUND), "Done.")
    app = start(lambda: create_agent(shop))
    app.replace_process()
    app.bob.clicks("Approve")
    assert app.get_output() == "Done."
    assert get_tool_results(model) == [shop.order_text, "refunded A1"]


def read_stored_bytes(directory):
    """Return every value in the store, with each compressed part also expanded."""
    (path,) = directory.glob("hellig-*/hellig.db")
    database, parts = sqlite3.connect(path), []
    for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        for row in database.execute(f"SELECT * FROM {table}"):
            parts += [value if isinstance(value, bytes) else str(value).encode() for value in row]
    database.close()
    for part in list(parts):
        if (index := part.find(b"\x78\x9c")) >= 0:
            parts.append(zlib.decompressobj().decompress(part[index:]))
    return b"\n".join(parts)


def test_a_credential_in_the_state_is_not_stored(
    start, create_agent, shop, model, monkeypatch, tmp_path
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    secrets.protect(token := "tok-9f8e7d6c5b4a3210")
    shop.order_text = f"order-details {token}"
    model.will(calls(LOOK_UP), calls(("refund", {"order": token, "amount": 1})), f"Used {token}")
    app = start(lambda: create_agent(shop))
    stored = read_stored_bytes(tmp_path)
    assert b"order-details" in stored and token.encode() not in stored
    app.bob.clicks("Approve")
    assert app.get_output() == "Used " + "•" * len(token)
    assert shop.calls[-1] == ("refund", token, 1)
    assert token not in str(app.chat)
