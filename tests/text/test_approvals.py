"""An approval post identifies its arguments, as each platform renders it."""

import random

from hellig.arguments import describe_arguments, format_approval

FRAGMENTS = [
    *("a", "b", "5", "None", " ", "  ", "\n", "\r", "\t", "\\", "\\n", "\\x3a", "'", ": ", "a: "),
    *("`", "```", "*", "_", "~~", "||", ">", "#", "-", "&amp;", "&", "<@1>", "[a](http://b.se)"),
    *("[5]", "(", ")", "set()", "{", "-5", "b'a'", "5.0", "inf"),
    *("http://a.se/", "\u202e", "\u200b", "\xa0", "\u2028", "\0", "\ufffd", "é", "e\u0301", ", "),
]


def generate_text(generator):
    return "".join(generator.choices(FRAGMENTS, k=generator.randrange(4)))


def generate_value(generator):
    text = generate_text(generator)
    others = [[text], (text,), {text: 5}, 5, None, [5], set(), -5, b"a"]
    return text if generator.random() < 0.5 else generator.choice(others)


def test_different_arguments_never_render_the_same(screen):
    generator = random.Random(1)
    arguments_by_text = {}
    for _ in range(1500):
        names = generator.sample(["a", "b", generate_text(generator)], generator.randint(1, 2))
        arguments = {name: generate_value(generator) for name in names}
        post = format_approval("pay", describe_arguments(arguments))
        text = screen.post(post).text
        assert text == post
        assert len(text.splitlines()) == 1 + len(arguments)
        assert arguments_by_text.setdefault(text, arguments) == arguments
