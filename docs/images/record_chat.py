"""Records `hellig chat` on the example app in tmux, and saves the screen as chat.svg."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

HERE = Path(__file__).resolve().parent
COLUMNS = 76
# Each line to type, and what to wait for after it.
SCRIPT = [
    ("hellig chat", "you>"),
    ("deploy", "Which service?"),
    ("api", "2. prod"),
    ("2", "/as release"),
    ("/quit", "/quit\n$"),
    ("hellig chat", "Still waiting"),
    ("/as release Approve", "api is live"),
]
# Unlike rich's own, this template loads no web font.
SVG = """<svg viewBox="0 0 {width} {height}" width="720" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def record(folder: Path) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "PS1": "$ ", "LANG": "C.UTF-8", "ENV": ""}

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-f", os.devnull, "-S", str(folder / "tmux"), *arguments]
        return subprocess.check_output(command, cwd=folder, env=env, encoding="utf-8", timeout=30)

    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", "50", "env", "PS1=$ ", "sh")
    try:
        for line, expected in SCRIPT:
            time.sleep(1)
            tmux("send-keys", line, "Enter")
            deadline = time.monotonic() + 30
            while expected not in (screen := tmux("capture-pane", "-p")):
                if time.monotonic() > deadline:
                    sys.exit(f"{expected!r} never came:\n{screen}")
                time.sleep(0.1)
        time.sleep(1)
        return tmux("capture-pane", "-p", "-e")
    finally:
        tmux("kill-session")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(HERE.parents[1] / "examples", scratch, dirs_exist_ok=True)
        text = Text.from_ansi(record(Path(scratch)))
    text.rstrip()
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(text)
    console.save_svg(str(HERE / "chat.svg"), title="", theme=MONOKAI, code_format=SVG)
