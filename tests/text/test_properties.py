import re

import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hellig.chat.markdown import parse, plain, unstyled, write
from hellig.text import render
from tests.text.screens import typed

seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)

MARKUP = [
    *"*_~`\\[]()<>|#!&-+=:@. \n\t「」。は🦊\xa0\u2028",
    *["**", "***", "__", "~~", "||", "``", "```", "\n```\n", "\n\n", "  ", "    ", "]("],
    *["\n- ", "\n  - ", "\n> ", "\n# ", "\n#### ", "\n-# ", "\n>>> ", "\n---\n", "\n===\n"],
    *["\n|a|b|\n|-|-|\n", "\n1. ", "\n7) ", "&amp;", "&#60;", "<b>", "[x]: ", ' "t")'],
    *["](https://a.test/p)", "https://b.test/q", "http://", "https://c.test/_a_(b)*c"],
    *["@everyone", "@here", "@ada_lund", "<!channel>", "<@42>", "<@&7>", "<t:1>", "<#1>"],
    *["<https://d.test|x>", "tg://user?id=1", "a", "b c", "é"],
]
soup = st.lists(st.sampled_from(MARKUP), max_size=30).map("".join)
TEMPLATES = [
    *["A {x} z", "A\n{x}\nz", "A **{x}** z", "A *{x}*{x} z", "A ~~{x}~~ z", "A `{x}` z"],
    *["A\n```\n{x}\n```\nz", "A\n# {x}\nz", "A\n> {x}\n\nz", "A\n- {x}\n\nz", "A <{x}> z"],
]


def ink(text):
    return "".join(text.split())


def numbered(pieces):
    return "".join(f"w{index}w" if piece is None else piece for index, piece in enumerate(pieces))


@seeded
@given(text=st.text(st.characters(exclude_categories=())) | soup, length=st.sampled_from([0, 90]))
def test_anything_is_accepted_and_notifies_nobody(screen, text, length):
    document = parse(text)
    for post in screen.chunks(document, length) + screen.chunks(unstyled(document), length):
        assert post.notified == []


@seeded
@given(text=st.lists(st.sampled_from(MARKUP) | st.none(), max_size=40).map(numbered))
def test_no_word_is_lost(screen, text):
    posts = screen.posts(text)
    shown = " ".join(" ".join([post.text, *post.links, *post.languages]) for post in posts)
    assert set(re.findall(r"w\d+w", text)) <= set(re.findall(r"w\d+w", shown))


@seeded
@given(text=soup)
def test_every_platform_shows_what_the_tree_says(screen, text):
    document = parse(text.replace("](https", "] (https"))  # Discord may show a link's address.
    assume(not any(block.language for block in document.blocks))  # It may show as a word.
    shown = "".join(post.text for post in screen.chunks(document))
    assert ink(shown).replace("•", "-") == ink(plain(document)).replace("•", "-")


@seeded
@given(text=soup, template=st.sampled_from(TEMPLATES))
def test_what_a_person_typed_shows_as_typed(screen, text, template):
    posts = screen.posts(typed(template, x=f"({text})"))
    assert ink(f"({text})") in ink("".join(post.text for post in posts))
    assert not any(post.notified or post.links for post in posts)


@seeded
@given(text=soup)
def test_typed_lines_keep_their_breaks_and_indentation(screen, text):
    post = screen.post(typed("**A**\n{x}\nz", x=text))
    lines = [line.rstrip() for line in post.text.split("\n")]
    assert lines == [line.rstrip() for line in f"A\n{text}\nz".split("\n")]
    assert [style for style, _ in post.styled if style != "code"] == ["bold"]


@seeded
@given(before=soup, after=soup)
def test_a_mention_notifies_that_person_only(screen, before, after):
    scope = {"a": typed("{x}", x=before), "who": screen.mention(), "b": typed("{x}", x=after)}
    post = screen.post(render("**{a}{who}**{b}", scope))
    assert post.notified == ["42"]
    assert ink(post.text) == ink(f"{before}@42{after}")


@seeded
@given(text=soup)
def test_written_commonmark_reads_back_the_same(text):
    document = parse(text)
    assert ink(plain(parse(write(document)))) == ink(plain(document))


@seeded
@given(text=soup, length=st.integers(90, 200))
def test_splitting_keeps_every_character_in_order(screen, text, length):
    text = f"({text})" * 4
    posts = screen.posts(typed("**{x}**", x=text), length)
    assert ink("".join(post.text for post in posts)) == ink(text)


GRAPHEMES = ["👨‍👩‍👧‍👦", "🇳🇴", "👍🏽", "e\u0301", "1️⃣", "각", "🦊", "*", "x"]


@seeded
@given(graphemes=st.lists(st.sampled_from(GRAPHEMES), min_size=30), length=st.integers(90, 120))
def test_no_grapheme_is_cut(screen, graphemes, length):
    posts = screen.posts(typed("{x}", x="".join(graphemes) * 3), length)
    assert [g for post in posts for g in regex.findall(r"\X", post.text)] == graphemes * 3


PIECES = ["[two words](https://a.test/p)", "<https://b.test/a,b_c>", "words ", "語" * 25, "**b** "]


@seeded
@given(pieces=st.lists(st.sampled_from(PIECES), min_size=10), length=st.integers(90, 150))
def test_no_link_is_cut(screen, pieces, length):
    posts = screen.posts("。".join(pieces), length)
    assert sum(post.text.count("two words") for post in posts) == pieces.count(PIECES[0])
    assert sum(len(post.links) for post in posts) == pieces.count(PIECES[0])
    assert sum(post.text.count(PIECES[1][1:-1]) for post in posts) == pieces.count(PIECES[1])
