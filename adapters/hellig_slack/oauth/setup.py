"""The manifest of an app that many workspaces install, and checks of its settings."""

import json
from collections.abc import Mapping
from urllib.parse import quote

from hellig.chat import ConfigError, Finding, Needs
from hellig_slack import groups, setup
from hellig_slack.api import Json, call_sdk
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.oauth.installer import SlackInstaller
from hellig_slack.oauth.router import REVOCATION_EVENTS
from hellig_slack.oauth.settings import INSTALL_PATH, KEY_COMMAND, REDIRECT_PATH

EXAMPLE_URL = "https://bot.example.com"
_CLIENT_VARIABLES = {
    "invalid_client_id": "SLACK_CLIENT_ID",
    "bad_client_secret": "SLACK_CLIENT_SECRET",
}


def list_scopes() -> list[str]:
    """Return every scope that a flow can need: adding one takes a reinstall in each workspace."""
    return sorted({*setup.list_scopes(Needs(name="", commands=(), files=True)), groups.SCOPE})


def build_manifest(needs: Needs, base_url: str, uses_socket_mode: bool) -> Json:
    app = setup.build_manifest(needs, "" if uses_socket_mode else base_url + setup.EVENTS_PATH)
    app["oauth_config"] = {
        "redirect_urls": [base_url + REDIRECT_PATH],
        "scopes": {"bot": list_scopes()},
    }
    subscriptions = app["settings"]["event_subscriptions"]
    subscriptions["bot_events"] = sorted({*subscriptions["bot_events"], *REVOCATION_EVENTS})
    # Rotation can never be turned off again, so the operator turns it on.
    app["settings"] |= {"org_deploy_enabled": True, "token_rotation_enabled": False}
    return app


def build_guide(needs: Needs, settings: Mapping[str, str]) -> str:
    redirect_uri = settings.get("SLACK_REDIRECT_URI", "").strip()
    base_url = redirect_uri.removesuffix(REDIRECT_PATH) or EXAMPLE_URL
    app = build_manifest(needs, base_url, uses_socket_mode=bool(settings.get("SLACK_APP_TOKEN")))
    encoded = quote(json.dumps(app, separators=(",", ":")), safe="")
    address_step = (
        f"Route {base_url} to the bot's HTTP port (HELLIG_HTTP)."
        if redirect_uri
        else f"Under App Manifest, replace {EXAMPLE_URL} with the bot's public URL."
    )
    return (
        "1. Create the app from the manifest below, by opening this link:\n\n"
        f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}\n\n"
        f"2. {address_step}\n"
        "3. From Basic Information > App Credentials, put SLACK_CLIENT_ID, SLACK_CLIENT_SECRET\n"
        "   and SLACK_SIGNING_SECRET in .env.\n"
        "4. Put a key in .env as HELLIG_ENCRYPTION_KEY, and back it up. Generate one with:\n"
        f"   {KEY_COMMAND}\n"
        "5. Set SLACK_INSTALL_ALLOW to the ids of the workspaces that may install, or to *.\n"
        "6. Under Manage Distribution, activate public distribution.\n"
        f"7. Start the bot, and open {base_url}{INSTALL_PATH} once for each workspace.\n\n"
        f"{json.dumps(app, indent=2)}"
    )


async def diagnose(installer: SlackInstaller, needs: Needs) -> list[Finding]:
    workspace = installer.default_workspace
    findings = [await _check_client(installer), _check_allow_list(installer.oauth.allowed_ids)]
    if workspace.settings.bot_token:
        return findings + await setup.diagnose(workspace, needs)
    if not workspace.settings.app_token:
        return [*findings, Finding("ok", f"Events come by HTTP, at {setup.EVENTS_PATH}.")]
    try:
        await workspace.fetch_socket_url()
    except ConfigError as error:
        problem, _, fix = str(error).partition(". ")
        return [*findings, Finding("failure", f"{problem}.", fix)]
    except (*PERMANENT_ERRORS, *TRANSIENT_ERRORS) as error:
        return [*findings, _report_network_error(error)]
    return [*findings, Finding("ok", "SLACK_APP_TOKEN may open a socket.")]


async def _check_client(installer: SlackInstaller) -> Finding:
    """Slack has no method for this, so exchange a code that cannot be valid."""
    oauth = installer.oauth
    request = installer.api.sdk.oauth_v2_access(
        client_id=oauth.client_id, client_secret=oauth.client_secret, code="hellig-doctor"
    )
    try:
        await call_sdk(request)
    except (*PERMANENT_ERRORS, *TRANSIENT_ERRORS) as error:
        if variable := _CLIENT_VARIABLES.get(str(error)):
            fix = "Copy it from Basic Information > App Credentials."
            return Finding("failure", f"Slack rejected {variable} ({error}).", fix)
        if str(error) != "invalid_code":
            return _report_network_error(error)
    return Finding("ok", "Slack did not reject SLACK_CLIENT_ID or SLACK_CLIENT_SECRET.")


def _check_allow_list(ids: frozenset[str]) -> Finding:
    if not ids:
        text = "SLACK_INSTALL_ALLOW is not set, so no workspace may install the app."
        return Finding("warning", text, "Set it to ids such as T0123ABC, or to *.")
    if "*" in ids:
        text = "SLACK_INSTALL_ALLOW is *, so any workspace may install the app and run its flows."
        return Finding("warning", text, "List ids instead, unless the app is public.")
    return Finding("ok", f"{', '.join(sorted(ids))} may install the app at {INSTALL_PATH}.")


def _report_network_error(error: Exception) -> Finding:
    fix = "Check the network, and SLACK_API_URL if it is set."
    return Finding("failure", f"Slack could not be asked: {error}.", fix)
