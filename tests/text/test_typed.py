"""What a person typed is never markup, and only a real mention notifies."""

import pytest

from hellig.chat.markdown import mentions, parse
from hellig.text import join, mention, render
from tests.text.screens import typed

HOSTILE = "**a** `b` ``` [c](https://e.test) <https://e.test|d> <!here> <@42> @ada_lund &lt; \\"


@pytest.mark.parametrize(
    "template",
    ["{x}", "**{x}**", "`{x}`", "```\n{x}\n```", "```{x}\n```", "# {x}", "> {x}", "[{x}]()"],
)
def test_typed_text_shows_as_typed(screen, template):
    post = screen.post(typed(template, x=HOSTILE))
    assert (post.text, post.links, post.notified) == (HOSTILE, [], [])


def test_typed_lines_are_not_headings_lists_or_code(screen):
    lines = "# a\n- b\n1. c\n> d\n\n\n    e\n\tf\n---\n|g|\n|-|"
    post = screen.post(typed("**Note**\n{x}", x=lines))
    assert (post.text.replace("\n \n", "\n\n"), post.code_blocks) == ("Note\n" + lines, [])


def test_the_template_still_styles_it(screen):
    post = screen.post(typed("**Name:**{x} *{x}* `{x}`", x="Ada"))
    assert post.text == "Name:Ada Ada Ada"
    assert [style for style, _ in post.styled] == ["bold", "italic", "code"]


def test_it_stays_in_its_table_cell(screen):
    post = screen.post(typed("|A|B|\n|-|-|\n|{x}|z|", x="a|b\n*c*"))
    assert post.text == "A: a|b\n*c*\nB: z"


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("[{x}](https://a.test)", "e.test (https://a.test)"),
        ("[pay](https://{x})", "pay (https://e.test)"),
        ("[pay][1]\n\n[1]: https://{x}", "pay (https://e.test)"),
        ("![{x}](https://a.test)", "e.test (https://a.test)"),
    ],
)
def test_it_is_never_part_of_a_masked_link(screen, template, shown):
    post = screen.post(typed(template, x="e.test"))
    assert (post.text, post.links) == (shown, [])


def test_two_values_do_not_make_markup_together(screen):
    post = screen.post(typed("**Hi** {a}{b} {c}{d}", a="<!", b="here>", c="@ad", d="a_lund"))
    assert (post.text, post.notified) == ("Hi <!here> @ada_lund", [])


def test_the_parser_s_own_tokens_cannot_be_forged(screen):
    text = join(["**\ufdd00\ufdd1** &#xFDD0;0&#xFDD1; ", typed("{x}", x="once")])
    assert screen.post(text).text.count("once") == 1


@pytest.mark.parametrize("template", ["{x}", "**{x}**", "`{x}`", "# {x}", "|A|\n|-|\n|{x}|"])
def test_a_mention_notifies(screen, template):
    post = screen.post(render(template, {"x": screen.mention("*Ada*")}))
    assert post.text.endswith("@42")
    assert post.notified == ["42"]


@pytest.mark.parametrize("person", ["matrix:42", "slack:!here", "discord:&7", "telegram:x"])
def test_any_other_id_shows_as_the_name(screen, person):
    post = screen.post(join(["Ask ", mention(person, "@ada_lund *L*")]))
    assert (post.text, post.notified) == ("Ask @ada_lund *L*", [])


def test_mentions_are_listed_once():
    text = join([mention("slack:U1"), mention("slack:U2"), mention("slack:U1")], ", ")
    assert mentions(parse(text)) == ["slack:U1", "slack:U2"]
