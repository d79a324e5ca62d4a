import shutil

import pytest
lazy from playwright import sync_api


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.fail("Chromium is not installed (Debian: apt-get install chromium).")
    sync_api.expect.set_options(timeout=15_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error or a content security policy violation."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda entry: "Security Policy" in entry.text and errors.append(entry))
        yield page
    assert errors == []
