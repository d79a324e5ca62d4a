import ast
import os
import re
from pathlib import Path

import pytest

from hellig import ConfigError
from hellig.settings import load_settings

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_environment(project):
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def load(text, encoding="utf-8"):
    Path(".env").write_bytes(text.encode(encoding))
    return load_settings()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffHELLIG_STORE=å $b.db\r\n",
        "My settings\n\n\texport HELLIG_STORE = 'å $b.db'  # Why\n",
        "hellig_store=“å $b.db”",
        "HELLIG_STORE=old\nHELLIG_STORE=å $b.db\nHELLIG_ALLOW\n",
    ],
)
def test_a_file_as_people_save_it_reads_the_same(text):
    assert load(text)["HELLIG_STORE"] == "å $b.db"


def test_the_environment_wins_unless_it_is_blank():
    os.environ.update(HELLIG_STORE="mine.db", HELLIG_ALLOW=" ")
    settings = load("HELLIG_STORE=file.db\nHELLIG_ALLOW=*\nHELLIG_MODEL=")
    assert (settings["HELLIG_STORE"], settings["HELLIG_ALLOW"]) == ("mine.db", "*")
    assert "HELLIG_MODEL" not in settings


@pytest.mark.parametrize(
    "line",
    [
        "SLACK_BOT_TOKEN: hush",
        "SLACK_BOT_TOKEN:hush",
        'SLACK_BOT_TOKEN="hush',
        "set SLACK_BOT_TOKEN=hush",
        r'HELLIG_STORE="C:\bots\hush.db"',
    ],
)
def test_a_setting_that_would_be_misread_is_refused_by_its_line(line):
    with pytest.raises(ConfigError, match=r"ine 3 of \.env") as refusal:
        load(f"A=1\n\n{line}\n")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_another_encoding_is_refused(encoding):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load("HELLIG_ALLOW=*\n", encoding)


@pytest.mark.parametrize("page", [".env.example", "docs/configuration.md"])
def test_every_variable_is_explained(page):
    # A setting's name is in a string, where a constant's name is not.
    name = re.compile(r"\b(?:HELLIG|SLACK|DISCORD|TELEGRAM|MATRIX|OPENAI|ROLE)_[A-Z_]*[A-Z]\b")
    directories = "hellig", "adapters", "examples"
    sources = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_bytes())))
    texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    used = {found for text in texts for found in name.findall(text)}
    assert "HELLIG_STORE" in used
    assert used - set(name.findall((ROOT / page).read_text("utf-8"))) == set()


def test_the_example_file_sets_nothing():
    assert load_settings() == load((ROOT / ".env.example").read_text("utf-8"))
