"""What `hellig setup matrix` and `hellig doctor` say."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from hellig.chat import ConfigError, Finding, Needs
from hellig_matrix.client import Client, build_path
from hellig_matrix.encryption import fetch_own_device

MIN_VERSION = "v1.11"  # For authenticated media.


def build_guide(needs: Needs, settings: Mapping[str, str]) -> str:
    url = settings.get("MATRIX_HOMESERVER_URL", "").rstrip("/")
    if not re.fullmatch(r"https?://[\w.:/-]+", url):
        url = "https://matrix.example.org"
    return f"""\
1. Install Hellig with [matrix] after its path or name.
2. Create an account for the bot on your homeserver, with a display name such as {needs.name}.
3. Log in as the bot, with its USER name and PASSWORD. Do not copy a token from Element:
   the bot needs a device of its own.
     curl {url}/_matrix/client/v3/login -d '{{"type": "m.login.password",
       "identifier": {{"type": "m.id.user", "user": "USER"}}, "password": "PASSWORD"}}'
4. Put the access_token that it returns in .env, with your own Matrix id:
     MATRIX_HOMESERVER_URL={url}
     MATRIX_BOT_TOKEN=...
     HELLIG_ALLOW=matrix:@you:example.org
5. Start the bot with `hellig serve`. Then open a DM with it, or invite it to a room.

Matrix apps keep /commands for themselves, so write !help.
The bot's encryption keys are in its store. A new store needs a new token."""


async def diagnose(client: Client) -> list[Finding]:
    try:
        await client.identify()
        versions = (await client.request("GET", "/client/versions"))["versions"]
        rooms = (await client.request("GET", build_path("joined_rooms")))["joined_rooms"]
        device = await fetch_own_device(client)
    except ConfigError as error:
        problem, _, fix = str(error).rpartition(". ")
        return [Finding("failure", f"{problem}.", fix)]
    except Exception as error:
        fix = (
            "Check the network and MATRIX_HOMESERVER_URL. It is the base_url in your server's "
            "/.well-known/matrix/client, which may differ from the name in its user ids."
        )
        return [Finding("failure", f"Could not reach the homeserver: {error}", fix)]
    findings = [
        Finding("ok", f"MATRIX_BOT_TOKEN belongs to {client.user_id}, device {client.device_id}."),
        Finding("ok", f"Rooms joined: {len(rooms)}."),
    ]
    if device:
        fingerprint = device["keys"].get(f"ed25519:{client.device_id}")
        text = f"The device has the key {fingerprint}. Not checked: that this store holds it."
        findings.append(Finding("ok", text))
    url = urlsplit(client.url)
    if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
        text = "MATRIX_HOMESERVER_URL is http://, so the token travels unencrypted."
        findings.append(Finding("warning", text, "Use https://, unless the network is private."))
    if not any(re.fullmatch(r"v1\.(1[1-9]|[2-9]\d)", version) for version in versions):
        text = f"The homeserver predates Matrix {MIN_VERSION}, so files cannot be downloaded."
        findings.append(Finding("warning", text, "Upgrade it."))
    return findings
