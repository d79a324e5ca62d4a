"""The app manifest, and checks of an installed app against it."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote

from hellig.chat import Command, ConfigError, Finding, Needs, Refused, RetryLater, Unreachable
from hellig_slack import groups
from hellig_slack.api import Json
from hellig_slack.parse import ROOT_COMMAND
from hellig_slack.workspace import Workspace

EVENTS_PATH = "/slack/events"
EVENTS = (
    "app_mention",
    "channel_id_changed",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
)
REQUIRED_SCOPES = {
    "chat:write": "post",
    "app_mentions:read": "receive mentions",
    "channels:history": "receive answers in channels",
    "im:history": "receive DMs",
    "users:read": "tell members from guests and outsiders, so it admits nobody by default",
}
OPTIONAL_SCOPES = {
    "groups:history": "receive answers in private channels",
    "mpim:history": "receive answers in group DMs",
    "commands": "take slash commands",
    "channels:read": "show channels' names",
    "groups:read": "show private channels' names",
    "im:write": "start a DM",
    "files:write": "attach files and very long replies",
}
# Slack's own commands, and our built-ins, whose names every other app wants too.
RESERVED_COMMANDS = re.compile(
    "active|apps|archive|away|call|cancel|canvas|close|collapse|dm|dnd|drafts|expand|feed|feedback"
    "|help|huddle|invite|join|keys|kick|leave|me|msg|mute|open|part|people|plan|prefs|remind"
    "|remove|rename|reset|saved|search|shortcuts|shrug|star|status|topic|who|whoami|" + ROOT_COMMAND
)
MAX_COMMAND_COUNT = 50


def build_manifest(needs: Needs, url: str) -> Json:
    """Describe the app: with a request URL for HTTP, or without for Socket Mode."""
    own_commands = [
        command
        for command in needs.commands
        if re.fullmatch(r"[a-z0-9_-]{1,31}", command.name)
        and not RESERVED_COMMANDS.fullmatch(command.name)
    ]
    root_command = Command(ROOT_COMMAND, "help, status, cancel, or a flow by name")
    request_url = {"request_url": url} if url else {}
    return {
        "display_information": {"name": needs.name[:35]},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {
                "display_name": re.sub(r"[^a-z0-9._-]+", "-", needs.name.lower())[:80].strip("-")
                or ROOT_COMMAND,
                "always_online": True,
            },
            "slash_commands": [
                {"command": f"/{command.name}", "description": command.description[:100] or "Run"}
                | ({"usage_hint": _format_usage_hint(command)} if command.options else {})
                | ({"url": url} if url else {})
                | {"should_escape": True}
                for command in [root_command, *own_commands][:MAX_COMMAND_COUNT]
            ],
        },
        "oauth_config": {"scopes": {"bot": sorted(list_scopes(needs))}},
        "settings": {
            "event_subscriptions": {"bot_events": EVENTS} | request_url,
            "interactivity": {"is_enabled": True} | request_url,
            "socket_mode_enabled": not url,
        },
    }


def build_guide(needs: Needs, settings: Mapping[str, str]) -> str:
    by_http = settings.get("SLACK_SIGNING_SECRET") and not settings.get("SLACK_APP_TOKEN")
    app = build_manifest(needs, f"https://bot.example.com{EVENTS_PATH}" if by_http else "")
    encoded = quote(json.dumps(app, separators=(",", ":")), safe="")
    events = (
        "Under App Manifest, replace bot.example.com with the host that serves the bot."
        if by_http
        else "Under Basic Information > App-Level Tokens, generate a token with the scope\n"
        "   connections:write. Put it in .env as SLACK_APP_TOKEN (xapp-...)."
    )
    return (
        "1. Create the app from the manifest below, by opening this link:\n\n"
        f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}\n\n"
        f"2. {events}\n"
        "3. Under Install App, install it. Put the Bot User OAuth Token in .env as\n"
        "   SLACK_BOT_TOKEN (xoxb-...).\n"
        "4. Send the bot a DM, or add it to a channel with "
        f"/invite @{app['features']['bot_user']['display_name']}.\n\n"
        "To serve many workspaces by OAuth, set SLACK_INSTALL_ALLOW and run this again.\n\n"
        f"{json.dumps(app, indent=2)}"
    )


async def diagnose(workspace: Workspace, needs: Needs) -> list[Finding]:
    findings = []
    try:
        granted = await workspace.authenticate()
        findings.append(
            Finding("ok", f"SLACK_BOT_TOKEN signs in as {workspace.describe_identity()}.")
        )
        findings += _check_scopes(needs, granted)
        if workspace.settings.app_token:
            await workspace.fetch_socket_url()
            findings.append(Finding("ok", "SLACK_APP_TOKEN may open a socket."))
        else:
            findings.append(Finding("ok", f"Events come by HTTP, at {EVENTS_PATH}."))
    except ConfigError as error:
        problem, _, fix = str(error).partition(". ")
        findings.append(Finding("failure", f"{problem}.", fix))
    except (Refused, RetryLater, Unreachable, OSError) as error:
        fix = "Check the network, and SLACK_API_URL if it is set."
        findings.append(Finding("failure", f"Slack could not be asked: {error}.", fix))
    return findings


def _check_scopes(needs: Needs, granted: set[str] | None) -> list[Finding]:
    if granted is None:
        fix = "Compare them with the manifest from `hellig setup slack`."
        return [Finding("warning", "Slack did not list the token's scopes.", fix)]
    return [
        Finding(
            "failure" if scope not in OPTIONAL_SCOPES else "warning",
            f"Without the scope {scope}, the bot cannot {purpose}.",
            f"Add {scope} under OAuth & Permissions > Bot Token Scopes, then reinstall the app.",
        )
        for scope, purpose in list_scopes(needs).items()
        if scope not in granted
    ] or [Finding("ok", "The token has every scope that this app needs.")]


def list_scopes(needs: Needs) -> dict[str, str]:
    has_groups = any(group.startswith("slack:") for group in needs.groups)
    return (
        REQUIRED_SCOPES
        | OPTIONAL_SCOPES
        | ({"files:read": "read attachments"} if needs.files else {})
        | ({groups.SCOPE: "resolve the user groups in its roles"} if has_groups else {})
    )


def _format_usage_hint(command: Command) -> str:
    return " ".join(f"[{option}=…]" for option in command.options)[:100]
