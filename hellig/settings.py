"""Settings come from the environment, or from `.env` in the working directory."""

import os
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from hellig.chat import Adapter
from hellig.environment import load_env_file
from hellig.errors import ConfigError
from hellig.secrets import install_log_filter, protect_settings

DEFAULT_STORE = "hellig.db"


def load_settings() -> Mapping[str, str]:
    """Return the non-blank variables of the environment and `.env`, and protect their secrets."""
    settings = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    settings |= load_env_file()
    protect_settings(settings)
    install_log_filter()
    return settings


def adapter_classes() -> dict[str, Any]:
    """Return the installed adapters' entry points by name, without importing them."""
    return {point.name: point for point in entry_points(group="hellig.adapters")}


def configured_platforms(settings: Mapping[str, str]) -> list[str]:
    def is_configured(name: str, point: Any) -> bool:
        if any(settings.get(f"{name.upper()}_{t}") for t in ("BOT_TOKEN", "APP_TOKEN")):
            return True
        # An app may have a client id for its own use, so the adapter decides.
        has_client_id = settings.get(f"{name.upper()}_CLIENT_ID")
        uses_oauth = has_client_id and getattr(point.load(), "uses_oauth", None)
        return bool(uses_oauth and uses_oauth(settings))

    return [name for name, point in sorted(adapter_classes().items()) if is_configured(name, point)]


def load_adapters(settings: Mapping[str, str]) -> list[Adapter]:
    """Return an adapter for each platform that has a token."""
    points = adapter_classes()
    if not (names := configured_platforms(settings)):
        variables = ", ".join(f"{name.upper()}_BOT_TOKEN" for name in sorted(points))
        raise ConfigError(
            f"No platform has a token. Set one of {variables} in the environment or in .env, "
            "or try the bot in the terminal with `hellig chat`."
        )
    classes = [points[name].load() for name in names]
    install_log_filter()  # Importing an adapter creates its loggers.
    return [cls(settings) for cls in classes]


def pacing_is_on(settings: Mapping[str, str]) -> bool:
    value = settings.get("HELLIG_PACING", "on").lower()
    if value not in ("on", "off"):
        raise ConfigError(f"HELLIG_PACING is {value!r}. Set it to on or off, or leave it out.")
    return value == "on"
