"""Drives `hellig dev` on the access example in Chromium, and saves playground.png."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGE_DIRECTORY = Path(__file__).resolve().parent
APP = IMAGE_DIRECTORY.parents[1] / "examples" / "access.py"


def play_conversation(page: Page) -> None:
    ada, bob, manager = (page.get_by_role("region", name=name) for name in ("Ada", "Bob", "Cleo"))
    ada.get_by_placeholder("Message the bot").fill("/access")
    page.keyboard.press("Enter")
    ada.get_by_role("button", name="prod-db").click()
    manager.get_by_role("button", name="Approve").wait_for()
    page.get_by_label("Duration").fill("25m")
    page.get_by_role("button", name="Advance").click()
    manager.get_by_role("button", name="Approve").click()
    bob.get_by_role("button", name="Approve").wait_for()
    page.mouse.move(0, 0)
    page.evaluate("document.querySelector('.people').scrollLeft = 0")


if __name__ == "__main__":
    command = [sys.executable, "-m", "hellig", "dev", str(APP), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(
                    viewport={"width": 1320, "height": 720}, device_scale_factor=1.5
                )
                page.goto(server.stdout.readline().split()[-1])
                play_conversation(page)
                page.screenshot(path=IMAGE_DIRECTORY / "playground.png")
        finally:
            server.terminate()
