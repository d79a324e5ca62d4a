"""Every notice goes through the catalogs, and every catalog has every notice."""

import ast
import re
import subprocess
import sys

import pytest

from hellig import Bot, ConfigError
from hellig.text import PLACEHOLDER
from tests.locales import messages
from tests.locales.messages import get_called_name

# These write to logs, terminals, browsers, HTTP clients and models, and never to a chat.
EXEMPT_PATH = re.compile(
    r"hellig/(cli|console|http|store|state|testing)/|hellig/flows/(check|load|diagram|schedule)"
    r"|hellig/syntax/|hellig/(bot|environment|settings)\.py|hellig/engine/service/timeline"
    r"|hellig/llm/(prompt|decoding|plans|toolbox|schemas|settings|replies|responses|chat_)"
    r"|adapters/\w+/(setup|settings|config|errors|webhooks?|permissions|oauth/\w+)\.py"
)
TRANSLATORS = {"translate", "translate_plural", "define_message"}
# Their first argument is shown in a chat. A second one is for the log.
NOTICE_SINKS = {
    *("RunError", "UnreachableError", "BadArguments", "ToolFailed", "BadAnswer", "InvalidText"),
    *("AmbiguousText", "Button", "notify", "post", "say"),
}
DIAGNOSTIC_CALL = re.compile(
    r"\w*(Error|Rejected)|Refused|RetryLater|Unreachable|Finding|Response|HTTP\w+|create_error"
    r"|debug|info|warning|error|exception|_?warn_once|compile"
)
SENTENCE = re.compile(r"\W*[A-Z{][\w'’}]*( \S+)*[.?!:…]\s*")
DIAGNOSTIC_NAME = re.compile(r"fix|detail|\w*_FIX(ES)?")
# By the start of their text. They reach a log, a programmer or a model through a variable.
DIAGNOSTICS = (
    *("Discord closed the gateway", "This content can't be", "The host verifies", "It {}."),
    *("Another program is polling", "The function of the role", "The flow and its cleanup"),
    *("The approval is never awaited", "Denied by {}. The tool", "Call register_", "It has none."),
    *("Check its command", "The server lists no model", "Log in again", "Did you mean"),
    *("Register it with", "The call is never awaited"),
)


def get_text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(
            getattr(v, "value", "") if type(v) is ast.Constant else "{}" for v in node.values
        )
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def find_bypasses(node, constants, is_notice=False):
    """Yield each sentence, and each text or message constant in a sink, that is not translated."""
    name, children = get_called_name(node), list(ast.iter_child_nodes(node))
    if name in TRANSLATORS or (isinstance(node, ast.Expr) and get_text(node.value)):
        return
    if isinstance(node, ast.Assign) and DIAGNOSTIC_NAME.fullmatch(ast.unparse(node.targets[0])):
        return
    if isinstance(node, ast.Tuple) and node.elts and get_called_name(node.elts[0]) in TRANSLATORS:
        return  # A notice and its fix.
    if (text := get_text(node)) is not None:
        is_prose = re.search(r"\b[A-Z][a-z]|[a-z]{2} | [a-z]{2}", text)
        if (
            is_prose
            and (is_notice or SENTENCE.fullmatch(text))
            and not text.startswith(DIAGNOSTICS)
        ):
            yield node.lineno, text
    elif is_notice and (getattr(node, "id", None) or getattr(node, "attr", None)) in constants:
        yield node.lineno, ast.unparse(node)
    elif name in NOTICE_SINKS and node.args:
        yield from find_bypasses(node.args[0], constants, is_notice=True)
    elif not DIAGNOSTIC_CALL.fullmatch(name):
        for child in children:
            yield from find_bypasses(child, constants, is_notice)


def list_message_constants(trees):
    statements = (node for tree in trees for node in tree.body if isinstance(node, ast.Assign))
    return {
        node.targets[0].id for node in statements if get_called_name(node.value) == "define_message"
    }


def test_no_notice_bypasses_the_catalog():
    sources = messages.parse_sources()
    constants = list_message_constants(sources.values())
    assert [
        f"{path}:{line}: {text}"
        for path, tree in sources.items()
        if not EXEMPT_PATH.match(path)
        for line, text in find_bypasses(tree, constants)
    ] == []


@pytest.mark.parametrize(
    "source",
    [
        'context.notify("Try again.")',
        'notice = f"I cannot reach {person}."',
        'raise RunError(literal(f"{name} is gone"), "Add it.")',
        'Button("Next", token)',
        'STALE = define_message("Too late.")\ncontext.notify(STALE)',
    ],
)
def test_static_check_finds_a_bypass(source):
    tree = ast.parse(source)
    assert len(list(find_bypasses(tree, list_message_constants([tree])))) == 1


def test_every_call_passes_its_placeholders():
    for path, call, id in messages.iterate_message_calls():
        if get_called_name(call) != "define_message":
            given = {keyword.arg for keyword in call.keywords}
            assert set(PLACEHOLDER.findall(str(id))) - {"count"} == given - {"count"}, (path, id)
            assert isinstance(id, tuple) or ("{count}" in id) == ("count" in given), (path, id)


@pytest.mark.parametrize("language", ["de", "es", "fr", "pt"])
def test_catalog_is_complete(language):
    catalog = messages.read_catalog(messages.DIRECTORY / f"{language}.po")
    assert "Model-translated" in catalog.header_comment
    entries = [entry for entry in catalog if entry.id]
    assert {entry.id for entry in entries} == set(messages.list_message_ids()), (
        "Run `python -m tests.locales.messages`, and translate the empty entries."
    )
    for entry in entries:
        pairs = [(entry.id, entry.string)]
        if entry.pluralizable:
            assert len(entry.string) == catalog.num_plurals, entry.id
            pairs = [(entry.id[min(index, 1)], text) for index, text in enumerate(entry.string)]
        for id, text in pairs:
            assert text and not entry.fuzzy, id
            assert sorted(PLACEHOLDER.findall(text)) == sorted(PLACEHOLDER.findall(id)), id
            assert re.findall("`[!/].*?`", text) == re.findall("`[!/].*?`", id), id


def test_english_loads_no_library():
    code = "import sys, hellig; hellig.Bot().create_engine({}); print('babel' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"


@pytest.mark.parametrize(
    ("locale", "name", "content", "message"),
    [
        ("klingon", "", "", "has no catalog"),
        ("it", "", "", "one of de, en, es, fr, pt"),
        ("de", "notes.txt", "", "has no catalog, such as de.po"),
        ("de", "german.po", "", "not named after a locale"),
        ("de", "de.po", "what is this", "not a gettext catalog"),
        ("de", "fr.po", 'msgid "Run {tool}?"\nmsgstr "{outil} ?"', "fr.po:1: .* {outil}"),
    ],
)
def test_invalid_locale_or_catalog_is_refused(tmp_path, locale, name, content, message):
    if name:
        (tmp_path / name).write_text(content)
    with pytest.raises(ConfigError, match=message):
        Bot(locale=locale, catalogs=tmp_path if name else None)
