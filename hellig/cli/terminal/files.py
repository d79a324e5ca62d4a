"""Files that the user attaches, and files that the bot posts."""

import itertools
import mimetypes
import os
import re
from pathlib import Path

from hellig.chat import Attachment, File, Refused

OUTPUT_DIRECTORY = Path("hellig-files")


def find_file(typed: str) -> Path | None:
    """Find a readable file by its path, as typed or as a terminal pastes a dropped file."""
    typed = typed.strip()
    for form in (typed, typed.strip("'\""), typed.replace("\\", "")):
        if os.path.isfile(path := os.path.expanduser(form)) and os.access(path, os.R_OK):
            return Path(path)
    return None


def create_attachment(path: Path) -> Attachment:
    type = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
    return Attachment(path.name, type, path.stat().st_size, str(path.resolve()))


def read_attachment(attachment: Attachment, max_bytes: int) -> bytes:
    path = Path(attachment.ref)
    try:
        if path.stat().st_size > max_bytes:
            raise Refused(f"{path} is too large")
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


def save_file(file: File) -> Path:
    """Write `file` under an unused name that cannot lead out of `OUTPUT_DIRECTORY`."""
    name = Path(re.sub(r"[^\w. -]", "_", file.name)[-60:].strip(". ") or "file")
    copies = (f"{name.stem}-{number}{name.suffix}" for number in itertools.count(2))
    path = OUTPUT_DIRECTORY / name
    try:
        OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        while path.exists():
            path = OUTPUT_DIRECTORY / next(copies)
        with path.open("xb") as saved:
            saved.write(file.read())
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None
    return path
