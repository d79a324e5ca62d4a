import re

import pytest

from hellig import File


def test_two_people_in_one_channel_each_answer_their_own_question(chat):
    ada, bob = chat.person("Ada"), chat.person("Bob")
    ada.says("intro")
    bob.says("intro")
    ada.replies("A")
    chat.expect("Hello, A, in general.")
    bob.replies("B")
    chat.expect("Hello, B,")


def test_ones_own_question_comes_before_a_later_one_for_a_role(chat):
    ada, eve = chat.person("Ada"), chat.person("Eve")
    eve.says("intro")
    ada.says("ship")
    ada.replies("api")
    eve.replies("E")
    chat.expect("Hello, E,")


def test_each_clicks_their_own_button_first(chat):
    ada, bob = chat.person("Ada"), chat.person("Bob")
    ada.says("pick")
    bob.says("pick")
    ada.clicks("Red")
    chat.expect("Ada likes Red.")


def test_a_bystander_is_ignored_unless_they_mention_the_bot(chat):
    ada, eve = chat.person("Ada"), chat.person("Eve")
    eve.says("intro")
    eve.replies("Eve")
    ada.says("intro")
    eve.replies("Me!")
    chat.expect_nothing()
    eve.replies("Me!", mention=True)
    chat.expect("waiting for someone else")


def test_a_reply_can_pick_its_thread(chat):
    ada = chat.person("Ada")
    first = ada.says("intro", channel="#ops")
    ada.says("intro")
    ada.replies("A", to=first)
    chat.expect("in ops.")


def test_channels_and_dms_keep_their_own_variables(chat):
    ada = chat.person("Ada")
    ada.dms("intro")
    ada.replies("private")
    ada.says("intro", channel="slack:C1")
    ada.replies("public")
    scopes = [chat.session(place).runtime.scope for place in (ada.id, "C1", "general")]
    assert scopes == [{"name": "private"}, {"name": "public"}, {}]


def test_nobody_sees_into_another_persons_dm(chat):
    chat.person("Ada").dms("pick")
    eve = chat.person("Eve")
    with pytest.raises(AssertionError, match="Eve sees no button 'Red'"):
        eve.clicks("Red")
    with pytest.raises(AssertionError, match="nothing to reply to"):
        eve.replies("Red")


def test_a_closed_button_is_clicked_only_on_purpose(chat):
    ada = chat.person("Ada")
    ada.says("pick")
    question = chat.expect("Which?")
    assert question.buttons == ("Red", "Blue")
    ada.clicks("Red")
    with pytest.raises(AssertionError, match="no button"):
        ada.clicks("Blue")
    ada.clicks("Blue", on=question)
    assert chat.expect("no longer open").only_for == "Ada"


def test_the_apps_own_ids_hold_their_roles(chat):
    bob = chat.person("Bob", id="slack:U1")
    chat.person("Ada").says("ship _what=api")
    chat.expect("@Bob")
    bob.replies("yes")
    chat.expect("api: Yes")


def test_a_tests_roles_never_change_the_app(hellig, make_bot):
    bot = make_bot()
    chat = hellig(bot, roles={"release": []})
    chat.person("Bob", "release", "admin")
    chat.person("Ada").says("ship _what=api")
    assert chat.expect("Ship api?").text.endswith("\n@Bob")
    assert bot.roles == {"release": ["slack:U1"]}


def test_the_platform_is_the_one_that_the_app_names(hellig, make_bot):
    chat = hellig(make_bot(roles={"release": ["telegram:7"]}))
    assert chat.person("Ada Lovelace").id == "telegram:ada-lovelace"
    with pytest.raises(ValueError, match="id='U1' is not a person id"):
        chat.person("Bob", id="U1")


def test_an_unknown_role_is_refused_with_the_real_ones(chat):
    with pytest.raises(ValueError, match=r"no role 'relase'\. Its roles are: admin, release"):
        chat.person("Bob", "relase")


def test_the_allow_list_can_be_tested(hellig, make_bot):
    chat = hellig(make_bot(), allow="slack:ada")
    chat.person("Eve").dms("intro")
    chat.expect("not allowed", "slack:eve")
    chat.person("Ada").dms("intro")
    chat.expect("Name?")


def test_a_file_goes_in_and_comes_out(chat, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one")
    ada = chat.person("Ada")
    for upload in (tmp_path / "a.txt", File("a.txt", b"one")):
        ada.dms("echo")
        ada.dms(file=upload)
        files = [(line.file.name, line.file.read()) for line in chat.replies if line.file]
        assert files == [("a.txt", b"one")]


def test_expect_takes_parts_in_order_since_the_last_action(chat):
    ada = chat.person("Ada")
    ada.says("pick")
    ada.clicks("Red")
    assert chat.expect("chose", "Ada", re.compile(r"likes \w+")).text == "Ada likes Red."
    for texts in (["Which?"], ["likes", "chose"], ["likes", "likes"], ["Ada likes R.d"]):
        with pytest.raises(AssertionError, match=r"said: 'Ada chose Red\.', 'Ada likes"):
            chat.expect(*texts)
    with pytest.raises(AssertionError, match="Expected nothing"):
        chat.expect_nothing()
