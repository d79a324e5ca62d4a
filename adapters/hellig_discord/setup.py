"""What `hellig setup` and `hellig doctor` say about Discord."""

import base64
import binascii
from collections.abc import Mapping

from hellig.chat import Finding, Needs, RetryLater
from hellig_discord.errors import Rejected, TokenRejected
from hellig_discord.permissions import (
    CONTENT_INTENT_FLAGS,
    INVITE_PERMISSIONS,
    find_missing_permissions,
)
from hellig_discord.rest import Json, Rest
from hellig_discord.settings import INTENT_FIX, PORTAL, TOKEN_FIX


def build_invite_link(application: str) -> str:
    return (
        f"https://discord.com/oauth2/authorize?client_id={application}"
        f"&scope=bot&permissions={sum(INVITE_PERMISSIONS.values())}"
    )


def build_guide(needs: Needs, variables: Mapping[str, str]) -> str:
    # A token begins with the bot's id, which is also its application's.
    head = variables.get("DISCORD_BOT_TOKEN", "").strip().removeprefix("Bot ").partition(".")[0]
    try:
        id = base64.b64decode(head.encode() + b"==")
    except binascii.Error:
        id = b""
    where = "" if id.isdigit() else " (APPLICATION_ID is under General Information)"
    members = ""
    if any(group.startswith("discord:") for group in needs.groups):
        members = "\n   Switch on Server Members Intent too, so that roles' members can be listed."
    return f"""\
1. Open {PORTAL}, choose New Application and name it "{needs.name}".
2. Under Bot, switch on Message Content Intent, so that answers need no mention.{members}
3. Under Bot, choose Reset Token, and put the token in .env:
   DISCORD_BOT_TOKEN=...
4. Invite the bot to your server{where}:
   {build_invite_link(id.decode() if id.isdigit() else "APPLICATION_ID")}
   The link asks for: {", ".join(INVITE_PERMISSIONS)}.
5. Say who may use it, in .env. With Developer Mode on, right-click a server to copy its id:
   HELLIG_ALLOW=discord:SERVER_ID
"""


async def diagnose_setup(rest: Rest) -> list[Finding]:
    try:
        me = await rest.get("/users/@me")
    except TokenRejected:
        return [Finding("failure", "Discord rejected DISCORD_BOT_TOKEN.", TOKEN_FIX)]
    except (Rejected, RetryLater, OSError, ValueError) as error:
        fix = "Check the network, and DISCORD_API_URL if it is set."
        return [Finding("failure", f"Discord cannot be reached: {error}", fix)]

    findings = [Finding("ok", f"Discord knows the token as {me.get('username')}.")]
    try:
        application = await rest.get("/oauth2/applications/@me")
        findings += _check_application(application)
        findings += _check_guilds(await rest.get("/users/@me/guilds"), str(application["id"]))
    except (Rejected, RetryLater, OSError) as error:
        findings.append(Finding("warning", f"Some Discord checks could not be made: {error}"))
    return findings


def _check_application(application: Json) -> list[Finding]:
    if application.get("flags", 0) & CONTENT_INTENT_FLAGS:
        findings = [Finding("ok", "The Message Content intent is on.")]
    else:
        text = "The Message Content intent is off: in servers, answers need a reply or a mention."
        findings = [Finding("warning", text, INTENT_FIX)]
    if application.get("interactions_endpoint_url"):
        text = "Clicks and slash commands go to an Interactions Endpoint URL, not to this bot."
        findings.append(
            Finding("failure", text, f"Clear it under General Information at {PORTAL}.")
        )
    return findings


def _check_guilds(guilds: list[Json], application: str) -> list[Finding]:
    fix = f"Open {build_invite_link(application)}"
    if not guilds:
        return [Finding("warning", "The bot is in no Discord server.", fix)]
    findings = []
    for guild in guilds:
        granted = int(guild.get("permissions", 0))
        missing = find_missing_permissions(granted, *INVITE_PERMISSIONS)
        if missing:
            text = f"In {guild.get('name')}, the bot lacks {', '.join(missing)}."
            findings.append(Finding("warning", text, fix))
    return findings or [Finding("ok", f"The bot has its permissions in {len(guilds)} server(s).")]
