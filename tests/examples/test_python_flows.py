"""The examples that are written as Python flows."""

import pytest

from hellig import File
from tests.examples.conftest import EXAMPLES


@pytest.mark.parametrize("name", ["access", "standup", "incident", "relay", "order"])
def test_an_example_has_at_most_30_lines(name):
    assert len((EXAMPLES / f"{name}.py").read_text(encoding="utf-8").splitlines()) <= 30


def get_texts(chat, chat_id):
    return [post.text for post in chat.get_posts(chat_id)]


class AccessRequest:
    """Ada's request by DM, which is waiting for her manager. Ada is in `security` too."""

    def __init__(self, chat):
        self.chat = chat
        names = {"U1": "Ada", "U2": "Sam", "U3": "Sue", "U9": "Mia"}
        people = (chat.person(name, id=f"slack:{id}") for id, name in names.items())
        self.ada, self.sam, self.sue, self.manager = people
        self.ada.dms("access")
        self.ada.clicks("prod-db")

    def approve(self):
        for person in (self.manager, self.sam, self.sue):
            person.clicks("Approve")


@pytest.fixture
def access(hellig, load_example):
    return AccessRequest(hellig(load_example("access")))


def test_access_needs_the_manager_and_two_others_and_lasts_four_hours(access, capsys):
    chat = access.chat
    chat.expect("Ada requests access to prod-db.", chat=access.manager.id)
    assert chat.get_posts(access.sam.id) == []
    access.manager.clicks("Approve")
    with pytest.raises(AssertionError, match="no button"):
        access.ada.clicks("Approve")
    request = chat.expect("Ada requests access", chat=access.sam.id)
    for _ in range(2):
        access.sam.clicks("Approve", on=request)
    chat.crash()
    assert capsys.readouterr().out == ""
    access.sue.clicks("Approve")
    chat.expect("Granted for 4 hours.", chat=access.ada.id)
    chat.restart(hours=3, minutes=59)
    assert capsys.readouterr().out == "grant slack:U1 prod-db\n"
    chat.advance(minutes=1)
    chat.expect("Access revoked.")
    assert capsys.readouterr().out == "revoke slack:U1 prod-db\n"


def test_cancelling_revokes_access_at_once(access, capsys):
    access.approve()
    access.ada.dms("/cancel")
    access.chat.expect("Access revoked.")
    access.chat.advance(hours=5)
    assert capsys.readouterr().out == "grant slack:U1 prod-db\nrevoke slack:U1 prod-db\n"


def test_one_denial_grants_nothing_and_closes_every_copy(access, capsys):
    access.manager.clicks("Approve")
    access.sam.clicks("Deny")
    assert access.chat.get_posts(access.sue.id)[-1].buttons == ()
    assert "denied" in get_texts(access.chat, access.ada.id)[-1].lower()
    assert capsys.readouterr().out == ""


def test_the_standup_reminds_by_dm_and_posts_partial_results(hellig, load_example):
    chat = hellig(load_example("standup"), start="2027-03-05 08:59")  # A Friday.
    ada, bob = chat.person("Ada", id="slack:U1"), chat.person("Bob", id="slack:U2")
    cy = chat.person("Cy", id="telegram:3")
    chat.advance(minutes=1)
    ada.dms("Ship the *API*")
    chat.restart()
    cy.dms("Review it")
    chat.advance(hours=1)
    assert [line.chat for line in chat.replies] == [bob.id]
    chat.expect("Reminder")
    chat.advance(hours=1)
    summary = "Stand-up\nAda: Ship the *API*\nBob: (no answer)\nCy: Review it"
    assert get_texts(chat, "C123") == [summary]
    chat.advance(days=2)
    chat.expect_nothing()


def test_an_unreachable_member_does_not_stop_the_standup(hellig, load_example):
    chat = hellig(load_example("standup"))  # Telegram is not served.
    ada = chat.person("Ada", id="slack:U1")
    chat.start("standup")
    ada.dms("Ship it")
    chat.advance(hours=2)
    chat.expect("Ada: Ship it", "(no answer)", "telegram:3: (unreachable)")


@pytest.fixture
def incident(hellig, load_example):
    chat = hellig(load_example("incident"))
    oncall = chat.person("Ada", id="slack:U1"), chat.person("Bob", id="telegram:2")
    chat.start("incident", chat="ops", alert_id="7", summary="Disk full")
    return chat, *oncall


def test_an_incident_escalates_and_a_signal_resolves_it(incident):
    chat, _, bob = incident
    assert get_texts(chat, "ops") == ["Disk full: paging Ada"]
    chat.advance(minutes=5)
    assert get_texts(chat, "ops") == ["Disk full: paging Bob"]
    chat.restart()
    bob.clicks("Acknowledge")
    chat.send_signal("resolved", key="8", value="another alert")
    assert get_texts(chat, "ops") == ["Disk full: acknowledged by Bob"]
    chat.send_signal("resolved", key="7", value="logs rotated")
    assert get_texts(chat, "ops") == ["Disk full: resolved (logs rotated)"]


def test_an_early_resolution_stops_the_escalation(incident):
    chat, ada, bob = incident
    chat.send_signal("resolved", key="7", value="false alarm")
    chat.advance(hours=1)
    assert [post.buttons for post in chat.get_posts(ada.id)] == [()]
    assert chat.get_posts(bob.id) == []
    assert get_texts(chat, "ops") == ["Disk full: resolved (false alarm)"]


def test_an_incident_skips_a_person_who_is_unreachable(hellig, load_example):
    chat = hellig(load_example("incident"), roles={"oncall": ["telegram:2"]}, platform="slack")
    chat.person("Ada", "oncall")
    chat.start("incident", chat="ops", alert_id="7", summary="Disk full")
    assert get_texts(chat, "ops") == ["Disk full: paging Ada"]


def test_an_incident_says_when_nobody_acknowledges(incident):
    chat, *_ = incident
    chat.advance(minutes=10)
    assert get_texts(chat, "ops") == ["Disk full: nobody has acknowledged"]


def test_the_relay_keeps_each_telegram_dm_in_its_own_slack_thread(hellig, load_example):
    chat = hellig(load_example("relay"))
    ada, bob = chat.person("Ada", id="telegram:1"), chat.person("Bob", id="telegram:2")
    agent = chat.person("Sam")
    threads = []
    for customer in (ada, bob):
        customer.dms("/support")
        threads.append(chat.expect(f"{customer.name} needs help", chat="slack:C123"))
    ada.dms("It says *error*", file=File("screen.png", b"PNG"))
    assert chat.expect("Ada: It says *error*").address == threads[0].address
    assert [line.file.read() for line in chat.replies if line.file] == [b"PNG"]
    chat.crash()
    agent.replies("Try again now", to=threads[0])
    assert [(line.chat, line.text) for line in chat.replies] == [(ada.id, "Sam: Try again now")]
    agent.replies("close", to=threads[0])
    chat.expect("closed", chat=ada.id)
    bob.dms("Still there?")
    assert chat.expect("Bob: Still there?").address == threads[1].address


def test_an_order_loops_until_done(hellig, load_example, capsys):
    chat = hellig(load_example("order"))
    ada = chat.person("Ada")
    for text in ("order", "Coffee", "0"):
        ada.dms(text)
    chat.expect("at least one", "Coffee: how many?")
    for text in ("2", "Bun", "1", "Coffee", "1"):
        ada.dms(text)
        chat.restart()
    ada.clicks("Done")
    chat.expect("The total is $13.")
    assert capsys.readouterr().out == "order {'Coffee': 3, 'Bun': 1}\n"
    ada.dms("order")
    ada.clicks("Done")
    chat.expect("Nothing was ordered.")
