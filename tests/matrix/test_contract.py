"""Runs the adapter suites of tests/contract on Synapse, but for other platforms' own tests."""

import pytest

from tests.contract import test_conversations, test_delivery, test_places, test_team_work
from tests.contract.test_team_work import deploys  # noqa: F401

pytestmark = pytest.mark.synapse

_PUBLIC_NOTICES = "A notice about a reaction is a post. test_flows.py has the same rule."
EXCLUDED = {
    "test_only_the_role_approves_never_the_starter_and_three_clicks_run_once": _PUBLIC_NOTICES,
    "test_an_old_button_does_not_answer_a_new_question": _PUBLIC_NOTICES,
    "test_an_answer_typed_during_downtime_beats_a_later_click": _PUBLIC_NOTICES,
    "test_many_choices_are_paged_and_typed_answers_work_too": "Long lists are text.",
    "test_a_streamed_reply_ends_as_exactly_the_plain_post": "The adapter shows no previews.",
    "test_refused_formatting_is_sent_once_as_plain_text": "A homeserver accepts any HTML.",
    "test_catching_up_goes_past_one_page": "Slow. The adapter's own test uses smaller pages.",
}


def is_shared(test):
    marks = getattr(test, "pytestmark", ())
    return not any(mark.name == "parametrize" and "platform_name" in mark.args[0] for mark in marks)


SHARED_TESTS = {
    name: test
    for module in (test_conversations, test_delivery, test_places, test_team_work)
    for name, test in vars(module).items()
    if name.startswith("test_") and is_shared(test)
}
assert EXCLUDED.keys() <= SHARED_TESTS.keys()
globals().update({name: test for name, test in SHARED_TESTS.items() if name not in EXCLUDED})
