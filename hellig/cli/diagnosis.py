"""`hellig doctor`. It changes nothing, so it is safe beside a running bot."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping
from typing import Any

import click

from hellig.bot import Bot
from hellig.chat import Finding, HelpsSetUp, Needs
from hellig.cli import process
from hellig.cli.app import load_bot
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs
from hellig.cli.output import count, harmless
from hellig.cli.platforms import needs_of
from hellig.cli.role_diagnosis import check_roles
from hellig.cli.stores import store_location, store_name
from hellig.engine.access import Access, read_allow_list
from hellig.engine.service.engine import Engine
from hellig.errors import ConfigError
from hellig.http import read_address
from hellig.secrets import redact
from hellig.settings import adapter_classes, configured_platforms, pacing_is_on
from hellig.store import store_at
from hellig.store.probing import read_format, require_writable, store_exists
from hellig.store.schema import FORMAT

Settings = Mapping[str, str]
Check = AsyncIterator[Finding]

_PATIENCE_SECONDS = 30
_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red"}


def doctor(app: str) -> None:
    settings = export_settings()
    checks = {"Settings": _settings(settings), "Store": _store(store_location(settings))}
    try:
        bot = load_bot(app)
        checks |= {"Flows": _flows(bot, settings), "Model": _models(bot)}
    except ConfigError as error:
        bot = Bot()  # The rest is still worth checking.
        checks["App"] = _found(Finding("failure", str(error)))
    checks |= {"Access": _access(bot, settings), "Roles": check_roles(bot.roles, settings)}
    for name in (names := configured_platforms(settings)):
        checks[name.title()] = _platform(name, settings, needs_of(bot, app))
    if not names:
        checks["Platforms"] = _found(_no_token())
    if failures := process.run(_report(checks), store_location(settings)):
        click.echo(f"\nThe bot could not serve: {count(failures, 'failure')}.")
        sys.exit(1)
    click.echo("\nThe bot can serve.")


async def _report(checks: Mapping[str, Check]) -> int:
    """Run the checks side by side, print them in order, and count the failures."""
    tasks = {title: asyncio.create_task(_collect(check)) for title, check in checks.items()}
    failures = 0
    for title, task in tasks.items():
        if findings := await task:
            click.secho(title, bold=True)
        for finding in findings:
            failures += finding.level == "failure"
            text = finding.text + (f"\nFix: {finding.fix}" if finding.fix else "")
            text = harmless(redact(text)).replace("\n", "\n" + " " * 11)
            click.echo(f"  {click.style(finding.level.ljust(8), _COLOURS[finding.level])} {text}")
    return failures


async def _collect(check: Check) -> list[Finding]:
    findings = []
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            async for finding in check:
                findings.append(finding)
    except ConfigError as error:
        problem, stop, fix = str(error).partition(". ")
        findings.append(Finding("failure", problem + stop.strip(), fix))
    except TimeoutError:
        text = f"There was no answer in {_PATIENCE_SECONDS} s."
        findings.append(Finding("failure", text, "Check the network, and any *_URL setting."))
    except Exception as error:  # One odd reply must not hide the other checks.
        text = f"The check failed: {type(error).__name__}: {error}"
        findings.append(Finding("failure", text, "Check any *_URL setting, and try again."))
    return findings


async def _found(finding: Finding) -> Check:
    yield finding


async def _settings(settings: Settings) -> Check:
    set_up_logs(settings, "error")
    if not pacing_is_on(settings):
        text = "HELLIG_PACING is off, so the platforms may limit or ban the bot."
        yield Finding("warning", text, "Remove it, except for benchmarks.")
    if address := settings.get("HELLIG_HTTP"):
        host, port = read_address(address)
        yield Finding("ok", f"HTTP will be on {host}, port {port}.")
    elif settings.get("HELLIG_HTTP_TOKEN"):
        text = "HELLIG_HTTP_TOKEN is set, but not the port that it guards."
        yield Finding("warning", text, "HELLIG_HTTP=8080")


async def _store(location: str) -> Check:
    exists = await store_exists(location)
    require_writable(location)
    state = "is usable" if exists else "will be created at start-up"
    yield Finding("ok", f"{store_name(location)} {state}.")


async def _flows(bot: Bot, settings: Settings) -> Check:
    for problem in (problems := bot.problems()):
        yield Finding("failure", problem)
    if not problems:
        yield Finding("ok", f"No problems in {count(len(bot.flows), 'flow')}.")
    if not (problems or bot.flows or bot.compiler):
        text = "With no flows and no compiler, the bot has only its built-in commands."
        yield Finding("warning", text, 'Write Bot(flows="flows").')
    for flow in bot.flows.values():
        platform = flow.schedule.chat.partition(":")[0].partition("@")[0] if flow.schedule else ""
        if platform and platform not in configured_platforms(settings):
            text = f"The schedule of {flow.name} is off, because {platform} has no token."
            yield Finding("warning", text, f"hellig setup {platform}")


async def _models(bot: Bot) -> Check:
    users: dict[str, Any] = {"The compiler": bot.compiler}
    for name, agent in bot.runtime.agents.items():
        users[f"The agent {name}"] = getattr(agent.runtime, "model", None)
    users = {who: user for who, user in users.items() if hasattr(user, "diagnose")}
    if not users:
        yield Finding("ok", "The app uses no model through hellig.llm.")
    results = await asyncio.gather(*(user.diagnose() for user in users.values()))
    for who, problems in zip(users, results, strict=True):
        for problem in problems:
            yield Finding("failure", f"{who}: {problem}")
        if not problems:
            yield Finding("ok", f"{who} reaches its model.")


async def _access(bot: Bot, settings: Settings) -> Check:
    access = Access(read_allow_list(settings.get("HELLIG_ALLOW", "")), bot.roles)
    points = adapter_classes()
    if "*" in access.allowed:
        text = "HELLIG_ALLOW is *, so anyone who finds the bot may use it."
        yield Finding("warning", text, "List ids instead, unless the bot is public.")
    for id in sorted(access.allowed - {"*"}):
        if id.partition(":")[0].partition("@")[0] not in points:
            text = f"HELLIG_ALLOW has {id}, which is on no installed platform."
            yield Finding(
                "warning", text, f"Start each id with one of: {', '.join(sorted(points))}."
            )
    for name in configured_platforms(settings):
        limits = getattr(points[name].load(), "limits", None)
        if access.admits_nobody(name, bool(limits and limits.has_members)):
            line = ",".join([*sorted(access.allowed), f"{name}:ID"])
            fix = f"Write to the bot to learn your id, then set HELLIG_ALLOW={line}"
            yield Finding("warning", f"{name.title()} admits nobody.", fix)
        else:
            yield Finding("ok", f"{name.title()} has people who may use the bot.")
        for role in bot.roles:
            if not access.may_have_members(role, name):
                text = f"The role {role} has no member on {name.title()}, so is asked elsewhere."
                yield Finding("warning", text, f'Add "{name}:ID" to it in Bot(roles=...).')


async def _platform(name: str, settings: Settings, needs: Needs) -> Check:
    adapter = adapter_classes()[name].load()(settings)
    try:
        if isinstance(adapter, HelpsSetUp):
            for finding in await adapter.diagnose(needs):
                yield finding
        else:
            yield Finding("ok", "Its settings are accepted; the adapter has no further checks.")
        # Opening a store of an older format would migrate it, and it has no installations.
        location = store_location(settings)
        if getattr(adapter, "installer", None) and await read_format(location) == FORMAT:
            async with Engine(store_at(location), adapters=[adapter]):
                yield Finding("ok", "HELLIG_ENCRYPTION_KEY fits the store.")
    finally:
        await adapter.close()


def _no_token() -> Finding:
    names = sorted(adapter_classes())
    variables = ", ".join(f"{name.upper()}_BOT_TOKEN" for name in names)
    fix = f"Put one of {variables} in .env. `hellig setup {'|'.join(names)}` shows how to get it."
    return Finding("failure", "No platform has a token.", fix)
