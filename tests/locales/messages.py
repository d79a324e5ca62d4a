"""Finds the messages in the source. `python -m tests.locales.messages` updates the catalogs."""

import ast
import functools
import io
import re
from pathlib import Path

from babel.messages import Catalog, pofile

from hellig.locales.catalogs import DIRECTORY

ROOT = Path(__file__).parents[2]
UNUSED_HEADER = re.compile(rb'"(Report-Msgid|PO-Revision|POT-Creation|Language-Team).*\n')
CATALOGS = sorted(DIRECTORY.glob("*.po"))


@functools.cache
def parse_sources():
    paths = [*(ROOT / "hellig").rglob("*.py"), *(ROOT / "adapters").rglob("*.py")]
    return {
        path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
        for path in sorted(paths)
    }


def get_called_name(node):
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) or getattr(node.func, "attr", "")
    return ""


def iterate_message_calls():
    """Yield the path, the call, and the id: a string, or a singular and a plural."""
    for path, tree in parse_sources().items():
        for node in ast.walk(tree):
            name = get_called_name(node)
            if name in ("translate", "define_message", "translate_plural") and node.args:
                first = node.args[0]
                if name == "translate_plural":
                    yield path, node, (first.value, node.args[1].value)
                elif isinstance(first, ast.Constant):
                    yield path, node, first.value


def list_message_ids():
    return list(dict.fromkeys(id for _, _, id in iterate_message_calls()))


def read_catalog(path):
    with path.open(encoding="utf-8") as file:
        return pofile.read_po(file, path.stem)


def update_catalog(path):
    """Add an empty entry for each new message, and drop those that are no longer used."""
    catalog, template = read_catalog(path), Catalog()
    for id in list_message_ids():
        template.add(id)
    catalog.update(template, no_fuzzy_matching=True, update_creation_date=False)
    output = io.BytesIO()
    pofile.write_po(output, catalog, width=0, ignore_obsolete=True, sort_output=True)
    path.write_bytes(UNUSED_HEADER.sub(b"", output.getvalue()).replace(b" VERSION", b""))


if __name__ == "__main__":
    for path in CATALOGS:
        update_catalog(path)
