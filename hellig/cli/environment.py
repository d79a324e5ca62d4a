"""Exports `.env` to the process, for the app's own code and its libraries."""

import os
from collections.abc import Mapping

from hellig.environment import load_env_file
from hellig.settings import load_settings


def export_settings() -> Mapping[str, str]:
    """Add the variables of `.env` to `os.environ`, and return the settings."""
    for name, value in load_env_file().items():
        os.environ[name] = os.fsdecode(value.encode())  # Works in a non-UTF-8 locale too.
    return load_settings()
