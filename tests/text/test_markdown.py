"""Templates, agents and tools write Markdown."""

import subprocess
import sys

import pytest

from hellig.chat.markdown import parse, plain, unstyled, write
from hellig_discord import render as discord
from hellig_slack import render as slack
from hellig_telegram import render as telegram
from tests.text.screens import SCREENS

ORDINARY = [
    "Name?",
    "Done: Ada, Lund (v1.2)!",
    "kim@shop.test",
    "Open tax_2031_final.csv (v1.2)! Cost: 3 * 4 [draft",
    "About ~5 min, #3 of 7, C:\\Users, a | b, -5 °C",
    "See https://a.test/x_y?q=1#top.",
    "One\ntwo\n\nthree",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_goes_on_the_wire_unchanged(text):
    document = parse(text)
    assert slack.render(document) == {"text": text, "mrkdwn": False}
    assert slack.markdown(document) == text
    assert discord.render(document) == text
    assert telegram.render(document) == (text, [])


def test_text_without_markup_needs_no_parser():
    script = (
        "import sys; from hellig.chat.markdown import *; from hellig.text import *;"
        f"texts = [*{ORDINARY[:4]}, join(['Hi ', literal('**x**')])];"
        "[write(c) for text in texts for c in split(parse(text), Capacity(2000))];"
        "print(sorted({'markdown_it', 'regex', 'wcwidth'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "text",
    [
        "<b>bold</b> <div class='x'>\nList<int> a < b > c <!-- note -->",
        "Kim <kim@shop.test> uses <std::vector>",
        "||secret|| <t:1700000000:R> <#123> <:wave:1>",
        "-# small",
        "[Note]: important",
        "42.",
        "#",
        "1999. Founded\n2024. Sold",
        "007. Bond",
        "R&D & more",
        "**unclosed and `open",
    ],
)
def test_what_is_not_our_markdown_shows_as_written(screen, text):
    assert screen.post(text).text == text


def test_styles(screen):
    post = screen.post("**a** *b* ~~c~~ `d` __e__")
    assert post.text == "a b c d e"
    styles = ["bold", "italic", "strike", "code", "bold"]
    assert post.styled == list(zip(styles, "abcde", strict=True))


def test_nested_styles(screen):
    post = screen.post("**one *two* three**")
    assert post.text == "one two three"
    bold = " ".join(text for style, text in post.styled if style == "bold")
    assert bold == "one two three"
    assert ("italic", "two") in post.styled


@pytest.mark.parametrize(
    "text",
    ["これは**「重要」**です", "**重要。**次へ", "请看**重要：**内容", "**重要(안내)**입니다"],
)
def test_emphasis_works_beside_cjk_punctuation(screen, text):
    post = screen.post(text)
    assert post.text == text.replace("*", "")
    assert [style for style, inside in post.styled if "重要" in inside] == ["bold"]


def test_structure(screen):
    post = screen.post("# Plan\n\n1. one\n1. two\n\n- a\n  - b\n\n> said\n\n---\n\n#### End")
    assert post.text == "Plan\n\n1. one\n2. two\n\n• a\n  • b\n\nsaid\n\n———\n\nEnd"


@pytest.mark.parametrize("margin", ["", "> ", "   "])
def test_code_is_exact_wherever_it_stands(screen, margin):
    code = "if a < b && c:\n\n\tprint('*x*', `y`)  # &amp; <!DOCTYPE html>"
    fence = "".join(f"{margin}{line}\n" for line in f"```py\n{code}\n```".split("\n"))
    post = screen.post("1. Run:\n" + fence)
    assert (post.code_blocks, post.languages) == ([code], ["py"])


def test_links_and_images(screen):
    text = "[docs](https://a.test/d) ![chart](https://a.test/c.png) [ref][1]"
    post = screen.post(text + "\n\n[1]: https://a.test/r")
    assert post.text == "docs chart ref"
    assert post.links == ["https://a.test/d", "https://a.test/c.png", "https://a.test/r"]


@pytest.mark.parametrize(
    "target",
    ["/docs", "http://localhost:80/", "javascript:x", "tg://user?id=7", "https://a.test:99999"],
)
def test_a_target_that_cannot_be_a_link_is_shown(screen, target):
    post = screen.post(f"[here]({target})")
    assert (post.text, post.links, post.notified) == (f"here ({target})", [], [])


def test_a_link_is_not_taken_for_a_checkbox_or_an_image(screen):
    post = screen.post("[x](https://a.test) Go\\![y](https://b.test)")
    assert (post.text, post.links) == ("x Go!y", ["https://a.test", "https://b.test"])


def test_a_label_cannot_pose_as_another_address(screen):
    post = screen.post("[https://bank.test](https://other.test)")
    assert (post.text, post.links) == ("https://bank.test (https://other.test)", [])


def test_titles_and_info_strings_are_kept(screen):
    assert screen.post('[a](https://a.test "Title")').text == "a (Title)"
    assert screen.post("```sh as root\nls\n```").code_blocks == ["as root\nls"]
    assert screen.post("```hello\n```").code_blocks == ["hello"]


def test_a_bare_address_takes_no_escapes():
    url = "https://a.test/_x_/a*b?c=[1]&d=2"
    document = parse(f"**See** <{url}> now")
    assert discord.render(document) == f"**See** {url} now"
    assert slack.markdown(document) == f"**See** <{url}> now"


@pytest.mark.parametrize("wrap", ["{}", "**{}**", "_{}_", "*{}*です", "**{}**:next"])
@pytest.mark.parametrize(
    "url", ["https://a.test/pkg/__init__.py", "https://a.test/_x_/?in=logs-*,q=*&n=1"]
)
def test_markers_inside_a_bare_address_are_part_of_it(screen, wrap, url):
    unmarked = wrap.replace("*", "").replace("_", "")
    assert screen.post(wrap.format(url)).text == unmarked.format(url)


def test_a_narrow_table_is_a_grid(screen):
    post = screen.post("| Item | Qty |\n|---|--:|\n| 寿司 | 2 | extra |\n| a\\|b | 100 |")
    assert post.code_blocks == ["Item | Qty\n-----|-----|------\n寿司 |   2 | extra\na|b  | 100"]


def test_a_table_with_links_or_long_cells_is_a_record_for_each_row(screen):
    post = screen.post("|Name|Page|\n|-|-|\n|Ada|[home](https://a.test)|\n|Kim|none|")
    assert post.text == "Name: Ada\nPage: home\n\nName: Kim\nPage: none"
    assert post.links == ["https://a.test"]
    assert screen.post(f"|A|B|\n|-|-|\n|{'x' * 80}|y|").text == f"A: {'x' * 80}\nB: y"


@pytest.mark.parametrize("wrap", ["{}", "**{}**", "`{}`", "```\n{}\n```"])
def test_markdown_notifies_nobody(screen, wrap):
    text = "@everyone @here <!channel> <!subteam^S1> <@&42> <@42> @ada_lund stand-up"
    post = screen.post(wrap.format(text))
    assert (post.text, post.notified) == (text, [])


def test_a_name_in_an_address_stays_part_of_it():
    assert telegram.render(parse("https://a.test/@ada_lund"))[1] == []


def test_line_endings_and_a_byte_order_mark_change_nothing():
    assert parse("\ufeff# A\r\n\r\n- b\r\n- c\r\n") == parse("# A\n\n- b\n- c\n")


@pytest.mark.parametrize(
    "text", [">" * 11 + " **deep**", "- " * 500 + "x", "**a** " * 33_334 + "z"], ids=len
)
def test_text_past_a_limit_is_shown_as_it_is(text):
    assert plain(parse(text)) == text


def test_nesting_at_the_limit_is_read():
    assert plain(parse("- " * 10 + "**deep**")) == "• " * 10 + "deep"


def test_unstyled_text_keeps_words_and_addresses(screen):
    document = unstyled(parse("# A\n- **b** [c](https://a.test)\n```\n*d*\n```"))
    [post] = screen.chunks(document)
    assert post.text == "A\n• b c (https://a.test)\n*d*"
    assert post.styled == post.links == post.code_blocks == []


def test_slack_sends_unstyled_text_without_blocks():
    document = unstyled(parse(SCREENS["slack"].mention()))
    assert slack.render(document) == {"text": "<@42>", "mrkdwn": False}


def test_telegram_sends_unstyled_text_without_the_mention_that_it_may_have_refused():
    document = unstyled(parse(SCREENS["telegram"].mention()))
    assert telegram.render(document) == ("Ada", [])


def test_commonmark_is_written_back():
    text = "# A\n\n1. **b**  \n   c\n2. [d](https://a.test)\n\n> \\*e\\*\n\n````md\n```\n````"
    assert write(parse(text)) == text
