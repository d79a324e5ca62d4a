from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hellig.chat import Button, markdown
from hellig.text import join, literal, mention
from hellig_matrix.parsing import parse_content, remove_mention
from hellig_matrix.render import render_content

BOT = "@bot:example.org"
PILL = '<a href="https://matrix.to/#/%40bot%3Aexample.org">R&amp;D bot</a>'


def render_html(text):
    return render_content(markdown.parse(text))["formatted_body"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "**a** *b* ~~c~~ `<d>`",
            "<p><strong>a</strong> <em>b</em> <del>c</del> <code>&lt;d&gt;</code></p>",
        ),
        ("## T\n\na\nb\n\n---", "<h2>T</h2><p>a<br>b</p><hr>"),
        ("```py\na < b\n c\n```", '<pre><code class="language-py">a &lt; b\n c</code></pre>'),
        ("[a](https://x.test/?a&b)", '<p><a href="https://x.test/?a&amp;b">a</a></p>'),
        ("- a\n  - b\n- c", "<ul><li>a<ul><li>b</li></ul></li><li>c</li></ul>"),
        ("3. a\n\n   b\n4. c", '<ol start="3"><li>a<p>b</p></li><li>c</li></ol>'),
        ("> - a\n>\n> b\n\nc", "<blockquote><ul><li>a</li></ul><p>b</p></blockquote><p>c</p>"),
    ],
)
def test_markdown_is_rendered_as_html(text, expected):
    assert render_html(text) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["- ", "1. ", "> ", "  ", "\n", "\n\n", "**", "`", "```", "<b>", "&", "w"])
    )
)
def test_html_is_well_formed_and_keeps_every_word(pieces):
    document = markdown.parse("**w**\n\n" + "".join(pieces))
    html = render_content(document).get("formatted_body", "w")
    root = ElementTree.fromstring(f"<root>{html.replace('<br>', '').replace('<hr>', '')}</root>")
    assert "".join(root.itertext()).count("w") == markdown.plain(document).count("w")
    assert root.find(".//b") is None


def test_only_a_mention_of_a_matrix_user_notifies():
    people = mention("matrix:@ann:example.org", "Ann"), mention("slack:U1", "Bo")
    content = render_content(markdown.parse(join([*people, literal("@room @cy:example.org")], " ")))
    assert content["m.mentions"] == {"user_ids": ["@ann:example.org"]}
    assert content["formatted_body"].count("<a ") == 1
    assert render_content(markdown.parse("@room")) == {
        "msgtype": "m.text",
        "body": "@room",
        "m.mentions": {},
    }


def test_labels_are_one_clipped_line_each():
    buttons = (Button("<a>\n2️⃣ b", "0"), Button("x" * 200, "1"))
    content = render_content(markdown.parse("Which?"), buttons)
    assert content["body"] == f"Which?\n\n1️⃣ <a> 2️⃣ b\n2️⃣ {'x' * 79}…"
    assert "<a>" not in content["formatted_body"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"body": "R&D bot: deploy", "formatted_body": f"{PILL}: deploy"}, ("deploy", True)),
        ({"body": "deploy R&D bot", "formatted_body": f"deploy {PILL}"}, ("deploy", True)),
        ({"body": f"[{BOT}](https://matrix.to/#/{BOT}) deploy"}, ("deploy", True)),
        ({"body": f"{BOT}, deploy"}, ("deploy", True)),
        ({"body": "hellig: deploy"}, ("deploy", True)),
        ({"body": "@Hellig deploy"}, ("deploy", True)),
        ({"body": "deploy", "m.mentions": {"user_ids": [BOT]}}, ("deploy", True)),
        ({"body": "Hellig is slow"}, ("Hellig is slow", False)),
        ({"body": f"{BOT}.uk hi"}, (f"{BOT}.uk hi", False)),
        ({"body": f"run `id {BOT}`"}, (f"run `id {BOT}`", False)),
        ({"body": "@room hi", "m.mentions": {"room": True}}, ("@room hi", False)),
        ({"body": "hi", "formatted_body": f"<mx-reply>{PILL}</mx-reply>hi"}, ("hi", False)),
        ({"body": "> <@a:b> typed\n\nby hand"}, ("> <@a:b> typed\n\nby hand", False)),
        ({"msgtype": "m.location", "geo_uri": "geo:55.7,13.2;u=9"}, ("55.7, 13.2", False)),
        ({"msgtype": "m.image", "body": "cat.png"}, ("", False)),
    ],
)
def test_the_bots_mention_is_detected_and_removed(content, expected):
    assert remove_mention(parse_content({"content": content}), BOT, "Hellig") == expected
