from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, anchors, links


def is_broken(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = page.parent / unquote(parts.path) if parts.path else page
    if target.suffix == ".md" and target.exists() and parts.fragment:
        return unquote(parts.fragment) not in anchors(target)
    return not target.exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert [link for link in links(page) if is_broken(page, link)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n\n| x |\n|---|\n| [1](#a-b-c) [2](page.md#d) ![3](gone.svg) |")
    assert [link for link in links(page) if is_broken(page, link)] == ["page.md#d", "gone.svg"]
