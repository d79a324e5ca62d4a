"""The process environment, with the variables of `.env` as a fallback. It is never modified."""

import logging
import os
import re

lazy from dotenv.parser import parse_stream

from hellig.errors import ConfigError

_OWN_NAME = re.compile(r"(?:\w+\s+)?(?:HELLIG|SLACK|DISCORD|TELEGRAM|OPENAI)_\w+", re.IGNORECASE)

_file_variables: dict[str, str] = {}


def get_variable(name: str) -> str:
    """Return a variable of the environment or of the `.env` that was loaded last, or ""."""
    return os.environ.get(name, "").strip() or _file_variables.get(name, "")


def load_env_file() -> dict[str, str]:
    """Load `.env` from the working directory; return the variables that the environment lacks."""
    global _file_variables
    variables = _parse_env_file() if os.path.isfile(".env") else {}
    _file_variables = {
        name: value
        for name, value in variables.items()
        if value and not os.environ.get(name, "").strip()
    }
    return _file_variables


def _parse_env_file() -> dict[str, str]:
    try:
        with open(".env", encoding="utf-8-sig") as file:
            entries = list(parse_stream(file))
    except OSError as error:
        raise ConfigError(f"Cannot read .env: {error.strerror}. Let this user read it.") from None
    except UnicodeError:
        raise ConfigError("Cannot read .env. Save it as UTF-8 text.") from None
    variables = {}
    for name, value, (text, first_line), failed in entries:
        line = first_line + text.count("\n", 0, len(text) - len(text.lstrip()))
        # The line itself is never shown, since it may hold a secret.
        message = f"Cannot read line {line} of .env. Write NAME=value, and close any quotes."
        own_name = _OWN_NAME.match(name or text.strip())
        if "\0" in text:
            raise ConfigError("Cannot read .env. Save it as UTF-8 text.")
        if own_name and (failed or (value is None and own_name[0] != name)):
            raise ConfigError(message)
        if failed:
            logging.getLogger("hellig").warning(message)
        elif name and value is not None and not own_name:
            variables[name] = value.strip()
        elif name and value is not None:
            value = value.strip().strip("“”‘’")
            if "\\" in text and not value.isprintable():
                raise ConfigError(
                    f"Line {line} of .env has a backslash inside quotes, which makes a control "
                    "character. Leave the quotes out."
                )
            variables[name.upper()] = value
    return variables
