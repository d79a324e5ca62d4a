"""`hellig init`."""

import os
import shlex
from importlib import resources
from pathlib import Path

import click

from hellig.errors import ConfigError

# The templates' own names keep them from pytest, git and the linters.
_FILES = {
    "app.py": "app.py.txt",
    "test_app.py": "test_app.py.txt",
    ".env.example": "env.example.txt",
    ".gitignore": "gitignore.txt",
}
# Someone's own version of these is no reason to stop; the others only work as a set.
_OPTIONAL = (".env.example", ".gitignore")


def init(directory: Path) -> None:
    present = [name for name in _FILES if os.path.lexists(directory / name)]
    if clashes := [str(directory / name) for name in present if name not in _OPTIONAL]:
        raise ConfigError(
            f"Nothing was written, so as not to overwrite {', '.join(clashes)}. "
            "Choose another directory."
        )
    templates = resources.files("hellig.cli") / "templates"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, template in _FILES.items():
            if name not in present:
                with open(directory / name, "xb") as file:
                    file.write((templates / template).read_bytes())
            click.echo(f"{'Kept your' if name in present else 'Wrote'} {directory / name}")
    except OSError as error:
        raise ConfigError(
            f"Cannot write {error.filename or directory}: {error.strerror}. "
            "Choose another directory."
        ) from None
    if ".gitignore" in present:
        click.echo("Make sure that .gitignore lists .env and hellig*.db*.")
    click.echo(f"\nNext:\n  cd {shlex.quote(str(directory))}")
    click.echo("  hellig chat          # try it: type deploy")
    click.echo("  pytest               # test it")
    click.echo("  hellig setup slack   # or discord, or telegram")
