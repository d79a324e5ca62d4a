"""What `hellig setup telegram` and `hellig doctor` say."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from hellig.chat import ConfigError, Finding, Needs
from hellig_telegram.api import BotApi, Json
from hellig_telegram.config import TOKEN_FIX, Config
from hellig_telegram.errors import InvalidTokenError, MethodNotFoundError
from hellig_telegram.ids import build_command_menu

WEBHOOK_CONFLICT = "This bot has a webhook, so Telegram will not let it poll."
PRIVACY_FIX = (
    "To receive mentions, make the bot a group admin; or send /setprivacy to @BotFather, "
    "choose Disable, then remove the bot from the group and add it again."
)


def describe_webhook_removal(config: Config) -> str:
    server = urlsplit(config.api_url)
    url = server._replace(netloc=server.netloc.rpartition("@")[2]).geturl()
    return (
        "Set TELEGRAM_WEBHOOK_URL to keep it. If nothing else uses it, remove it with: "
        f'curl "{url}/bot$TELEGRAM_BOT_TOKEN/deleteWebhook"'
    )


def build_guide(needs: Needs, settings: Mapping[str, str]) -> str:
    example = next(iter(build_command_menu(needs.commands)), "help")
    chats = ", ".join(group for group in needs.groups if group.startswith("telegram:"))
    membership = f"\n6. Add the bot to each chat whose admins are in a role: {chats}." * bool(chats)
    return f"""\
1. Open https://t.me/BotFather and send /newbot.
2. Give it a name, such as {needs.name}, then a username that ends in "bot".
3. Put the token that it returns in .env:
     TELEGRAM_BOT_TOKEN=...
4. Start the bot with `hellig serve`, and write to it. It tells you your id.
5. Put that id in .env, and restart:
     HELLIG_ALLOW=telegram:...{membership}

Commands are registered at start-up, so skip /setcommands.

In groups, privacy mode is on by default. The bot then receives commands such as
/{example}@your_bot and replies to its own posts, which is all that flows need,
but not plain @mentions.
{PRIVACY_FIX}"""


async def fetch_bot_user(api: BotApi) -> Json:
    """Return the result of getMe. Raise `ConfigError` if the token or the URL is wrong."""
    try:
        bot_user: Json = await api.call("getMe", {})
    except InvalidTokenError as error:
        raise ConfigError(str(error)) from None
    except MethodNotFoundError as error:
        if str(error).startswith("HTTP "):
            raise  # A proxy's page, which may be temporary.
        raise ConfigError(
            f"Telegram knows no bot with this TELEGRAM_BOT_TOKEN ({error}). {TOKEN_FIX} "
            "If TELEGRAM_API_URL is set, it should be the server alone, without /bot."
        ) from None
    return bot_user


async def diagnose(api: BotApi, config: Config) -> list[Finding]:
    try:
        bot_user = await fetch_bot_user(api)
    except ConfigError as error:
        problem, _, fix = str(error).partition(". ")
        return [Finding("failure", f"{problem}.", fix)]
    except Exception as error:
        fix = "Check the network, and TELEGRAM_API_URL if it is set."
        return [Finding("failure", f"Could not reach Telegram: {error}", fix)]
    findings = [
        Finding("ok", f"TELEGRAM_BOT_TOKEN belongs to @{bot_user.get('username')}."),
        _check_groups(bot_user),
    ]
    try:
        findings.append(_check_delivery(await api.call("getWebhookInfo", {}), config))
    except Exception as error:
        findings.append(Finding("warning", f"Could not look for a webhook: {error}", "Try again."))
    return findings


def _check_groups(bot_user: Json) -> Finding:
    if bot_user.get("can_join_groups") is False:
        fix = "Send /setjoingroups to @BotFather, and choose Enable."
        return Finding("warning", "The bot cannot be added to groups.", fix)
    if bot_user.get("can_read_all_group_messages"):
        return Finding("ok", "Privacy mode is off, so mentions in groups arrive.")
    text = "Privacy mode is on: in groups, commands and replies arrive, but mentions do not."
    return Finding("warning", text, PRIVACY_FIX)


def _check_delivery(webhook: Json, config: Config) -> Finding:
    url = webhook.get("url", "")
    host = urlsplit(url).hostname  # The path of a webhook is often a secret.
    if not config.webhook_url:
        if url:
            return Finding(
                "failure", f"{WEBHOOK_CONFLICT} It is at {host}.", describe_webhook_removal(config)
            )
        return Finding("ok", "No webhook is set, so long polling will work.")
    if url and url != config.webhook_url:
        fix = "Starting the bot replaces it. Make sure that nothing else needs it."
        return Finding("warning", f"The webhook, at {host}, is not TELEGRAM_WEBHOOK_URL.", fix)
    if webhook.get("pending_update_count") and (error := webhook.get("last_error_message")):
        fix = "Make TELEGRAM_WEBHOOK_URL lead to /telegram on the running bot."
        return Finding("warning", f"Telegram cannot deliver to the webhook: {error}", fix)
    return Finding("ok", "The webhook is set." if url else "The webhook will be set at start-up.")
