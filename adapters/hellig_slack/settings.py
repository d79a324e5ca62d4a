"""Parses and validates the Slack settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from yarl import URL

from hellig.chat import ConfigError, Refused, RetryLater, Unreachable

FIXES = {
    "SLACK_BOT_TOKEN": "Copy the Bot User OAuth Token (xoxb-...) from OAuth & Permissions at "
    "https://api.slack.com/apps.",
    "SLACK_APP_TOKEN": "Create an app-level token (xapp-...) with the scope connections:write "
    "under Basic Information > App-Level Tokens.",
}
TOKEN_TYPES = {"xoxb-": "a bot token", "xapp-": "an app-level token", "xoxp-": "a user token"}
AUTH_ERROR_CODES = {
    "account_inactive",
    "invalid_auth",
    "missing_scope",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}


@dataclass(frozen=True, slots=True, repr=False)
class Settings:
    bot_token: str
    app_token: str
    """Empty when events come by HTTP."""
    signing_secret: str
    api_url: str

    @classmethod
    def parse(cls, settings: Mapping[str, str]) -> Self:
        bot_token = _read_token(settings, "SLACK_BOT_TOKEN", "xoxb-")
        app_token = _read_token(settings, "SLACK_APP_TOKEN", "xapp-")
        secret = settings.get("SLACK_SIGNING_SECRET", "").strip()
        api_url = settings.get("SLACK_API_URL", "").strip() or "https://slack.com/api/"
        if not bot_token and not uses_oauth(settings):
            raise ConfigError(f"SLACK_BOT_TOKEN is not set. {FIXES['SLACK_BOT_TOKEN']}")
        if not app_token and not secret:
            raise ConfigError(
                f"SLACK_APP_TOKEN is not set, and Socket Mode needs it. {FIXES['SLACK_APP_TOKEN']} "
                "To take events by HTTP instead, set SLACK_SIGNING_SECRET."
            )
        if not app_token and secret[:5] in TOKEN_TYPES:
            raise ConfigError(
                f"SLACK_SIGNING_SECRET holds {TOKEN_TYPES[secret[:5]]}. Copy the Signing Secret "
                "from Basic Information > App Credentials."
            )
        if not _is_web_url(api_url):
            raise ConfigError(
                "SLACK_API_URL is not an http(s) URL. Unset it, or give one such as "
                "https://slack.com/api/."
            )
        return cls(bot_token, app_token, secret, api_url)


def uses_oauth(settings: Mapping[str, str]) -> bool:
    """An app may have `SLACK_CLIENT_ID` for its own use, so alone it does not turn OAuth on."""
    names = {name for name, value in settings.items() if value.strip()}
    if "SLACK_INSTALL_ALLOW" in names or {"SLACK_CLIENT_ID", "HELLIG_ENCRYPTION_KEY"} <= names:
        return True
    has_events = not names.isdisjoint(("SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET"))
    return "SLACK_CLIENT_ID" in names and has_events and "SLACK_BOT_TOKEN" not in names


@contextmanager
def translate_auth_errors(variable: str) -> Iterator[None]:
    """Raise a `ConfigError` that names `variable` if Slack rejects its token."""
    try:
        yield
    except (Refused, RetryLater, Unreachable) as error:
        if str(error) not in AUTH_ERROR_CODES:
            raise
        raise ConfigError(f"Slack rejected {variable} ({error}). {FIXES[variable]}") from None


def _read_token(settings: Mapping[str, str], variable: str, prefix: str) -> str:
    token = settings.get(variable, "").strip()
    if token[:5] in TOKEN_TYPES and token[:5] != prefix:
        problem = f"holds {TOKEN_TYPES[token[:5]]}, not {TOKEN_TYPES[prefix]}"
    elif not token.isascii() or not token.isprintable() or " " in token:
        problem = "holds a space or another character that no token has"
    else:
        return token
    raise ConfigError(f"{variable} {problem}. {FIXES[variable]}")


def _is_web_url(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
