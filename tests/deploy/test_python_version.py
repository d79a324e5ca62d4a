"""The required Python version is the same everywhere, and `make` explains an older one."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSION = (ROOT / ".python-version").read_text().strip()


def create_old_python(path):
    """Write an executable that evaluates `-c CODE` as Python 3.13 would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    code = "import sys; sys.version_info = (3, 13, 0); exec(sys.argv[2])"
    path.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c '{code}' \"$@\"\n")
    path.chmod(0o755)


@pytest.mark.parametrize("source", ["PATH", "PYTHON", "venv"])
def test_make_run_on_an_older_python_says_how_to_get_the_required_one(tmp_path, source):
    for name in ("Makefile", "pyproject.toml", "requirements-dev.txt"):
        shutil.copy(ROOT / name, tmp_path)
    create_old_python(tmp_path / "bin/python3")
    if source == "venv":
        create_old_python(tmp_path / ".venv/bin/python")
        for name in ("pyvenv.cfg", "bin/pip", ".runtime"):
            (tmp_path / ".venv" / name).touch()
    arguments = ["PYTHON=bin/python3"] if source == "PYTHON" else []
    result = subprocess.run(
        [shutil.which("make"), "run", *arguments],
        cwd=tmp_path,
        env={"PATH": str(tmp_path / "bin")},
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    assert f"uv python install {VERSION}" in result.stderr
    assert ("Delete .venv" in result.stderr) == (source == "venv")
    assert (tmp_path / ".venv").exists() == (source == "venv")


def test_the_packages_and_the_image_use_the_required_version():
    for directory in (ROOT, ROOT / "examples/websocket_adapter"):
        project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
        assert project["requires-python"] == f">={VERSION}"
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert set(re.findall(r"FROM python:([\d.]+)", dockerfile)) == {VERSION}
