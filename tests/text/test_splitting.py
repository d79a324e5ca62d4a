import pytest

from hellig.chat.markdown import Capacity, parse, plain, split, unstyled
from tests.text.screens import SCREENS, typed


@pytest.mark.parametrize("text", ["", " \n\t", "\u200b", "\u200b\n\n\ufeff"])
def test_blank_text_makes_no_post(screen, text):
    assert screen.posts(text) == []


def test_a_long_gap_makes_no_blank_post(screen):
    assert [post.text for post in screen.posts(typed("a{x}z", x="\n" * 9000))] == ["a", "z"]


def test_a_post_may_be_exactly_full(screen):
    full = "x" * screen.capacity.length
    assert [post.text for post in screen.posts(full)] == [full]
    assert [post.text for post in screen.posts(full + "y")] == [full, "y"]


def test_emoji_count_double(screen):
    posts = screen.posts("🦊" * 4500)
    assert "".join(post.text for post in posts) == "🦊" * 4500
    assert len(posts[0].text) == screen.capacity.length // 2


def test_escapes_count(screen):
    text = "*<&_" * 2000
    assert "".join(post.text for post in screen.posts(typed("{x}", x=text))) == text


def test_a_fence_is_reopened(screen):
    posts = screen.posts("```sql\n" + "  SELECT 1;\n" * 400 + "```")
    assert len(posts) > 1
    assert all(post.languages == ["sql"] for post in posts)
    assert "\n".join(post.code_blocks[0] for post in posts).split("\n") == ["  SELECT 1;"] * 400


def test_a_style_is_reopened(screen):
    posts = screen.posts("**" + "word " * 2000 + "end**")
    assert len(posts) > 1
    assert all(post.styled == [("bold", post.text)] for post in posts)


@pytest.mark.parametrize("gap", ["\n\n", "\n", " "])
@pytest.mark.parametrize("start", ["Start", "**Start**"])
def test_cuts_fall_between_paragraphs_lines_or_sentences(screen, start, gap):
    posts = screen.posts(gap.join([f"{start} {'word ' * 60}end."] * 30))
    assert len(posts) > 1
    assert all(post.text.startswith("Start") and post.text.endswith("end.") for post in posts)


def test_a_heading_stays_with_its_text(screen):
    words = screen.capacity.length // 3
    posts = screen.posts(f"{'a ' * words}\n\n# Next\n\n{'b ' * words}")
    assert [post.text[:4] for post in posts] == ["a a ", "Next"]


def test_a_list_counts_on(screen):
    posts = screen.posts("1. item\n" * 900)
    lines = [line for post in posts for line in post.text.split("\n")]
    assert lines == [f"{number}. item" for number in range(1, 901)]


def test_the_rest_of_a_nested_item_does_not_become_code(screen):
    posts = screen.posts("1. a\n   - " + "word " * 1000 + "\n   - b\n2. c")
    assert not any(post.code_blocks for post in posts)
    assert posts[-1].text.split()[-4:] == ["•", "b", "2.", "c"]


def test_a_table_repeats_its_header(screen):
    posts = screen.posts("|Name|Qty|\n|-|-|\n" + "|bolt|100|\n" * 600)
    assert len(posts) > 1
    assert all(post.text.startswith("Name | Qty\n-----|----\nbolt") for post in posts)
    assert sum(post.text.count("bolt | 100") for post in posts) == 600


def test_what_no_post_can_hold_whole_is_cut(screen):
    for text in ("https://a.test/" + "x" * 9000, "e" + "\u0301" * 9000):
        posts = screen.posts(text)
        assert "".join(post.text for post in posts) == text
        assert len(posts) <= 5


def test_every_style_survives_telegram_s_entity_limit():
    posts = SCREENS["telegram"].posts("**a** " * 250)
    assert sum(len(post.styled) for post in posts) == 250


def test_slack_has_room_for_buttons_after_many_headings():
    posts = SCREENS["slack-buttons"].posts("# a\nb\n" * 60)
    assert "".join(post.text for post in posts).count("a\nb") == 60


def test_splitting_can_stop_early():
    chunks = split(parse("word " * 1000), Capacity(10), most=3)
    assert [plain(chunk) for chunk in chunks] == ["word word"] * 4


def test_chunks_of_unstyled_text_are_still_marked():
    assert {chunk.plain for chunk in split(unstyled(parse("**a** " * 50)), Capacity(10))} == {True}
