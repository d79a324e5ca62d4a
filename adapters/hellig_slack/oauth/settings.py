"""Parses and validates the OAuth settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from hellig.chat import ConfigError

INSTALL_PATH, REDIRECT_PATH = "/slack/install", "/slack/oauth_redirect"
KEY_COMMAND = 'python -c "import secrets; print(secrets.token_urlsafe(32))"'
MIN_KEY_LENGTH = 32
INSTALLATION_ID = re.compile(r"[TE][A-Z0-9]{1,31}")


@dataclass(frozen=True, slots=True, repr=False)
class OAuthSettings:
    client_id: str
    client_secret: str
    encryption_keys: tuple[str, ...]
    """The first one encrypts."""
    allowed_ids: frozenset[str]
    redirect_uri: str | None
    """Without one, Slack uses the app's first redirect URL."""

    @classmethod
    def parse(cls, settings: Mapping[str, str]) -> Self:
        def get_value(name: str) -> str:
            return settings.get(name, "").strip()

        for name in ("SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):
            if not get_value(name):
                raise ConfigError(
                    f"{name} is not set, and OAuth needs it. Copy it from Basic Information > "
                    "App Credentials at https://api.slack.com/apps."
                )
        if len(key := get_value("HELLIG_ENCRYPTION_KEY")) < MIN_KEY_LENGTH:
            problem = f"is shorter than {MIN_KEY_LENGTH} characters" if key else "is not set"
            raise ConfigError(
                f"HELLIG_ENCRYPTION_KEY {problem}, and OAuth tokens are stored only encrypted. "
                f"Generate one with: {KEY_COMMAND}"
            )
        redirect_uri = get_value("SLACK_REDIRECT_URI")
        if redirect_uri and not re.fullmatch(rf"https?://\S+{REDIRECT_PATH}", redirect_uri):
            raise ConfigError(
                f"SLACK_REDIRECT_URI is not a URL that ends in {REDIRECT_PATH}. Unset it, or give "
                f"one such as https://bot.example.com{REDIRECT_PATH}."
            )
        return cls(
            get_value("SLACK_CLIENT_ID"),
            get_value("SLACK_CLIENT_SECRET"),
            tuple(filter(None, (key, get_value("HELLIG_ENCRYPTION_KEY_PREVIOUS")))),
            _parse_allow_list(get_value("SLACK_INSTALL_ALLOW")),
            redirect_uri or None,
        )

    def may_install(self, *ids: str) -> bool:
        return not self.allowed_ids.isdisjoint(("*", *ids))


def _parse_allow_list(setting: str) -> frozenset[str]:
    ids = set()
    for entry in setting.replace(",", " ").split():
        id = re.sub(r"^SLACK[:@]", "", entry.upper())
        # Without a digit, a lower-case word is a workspace's name, such as `team`.
        if id != "*" and (not INSTALLATION_ID.fullmatch(id) or (id.isalpha() and id not in entry)):
            raise ConfigError(
                f"SLACK_INSTALL_ALLOW has {entry[:80]!r}, which is not a workspace's id. Write ids "
                "such as T0123ABC, or E0123ABC for an organization, separated by commas, or *."
            )
        ids.add(id)
    return frozenset(ids)
