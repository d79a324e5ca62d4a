"""Registers Hellig's slash commands, leaving the application's other commands as they are."""

import logging
import re
from collections.abc import Sequence
from functools import partial

import msgspec
import stamina

from hellig.chat import Command, Inbox
from hellig_discord.errors import Rejected
from hellig_discord.payloads import truncate_text
from hellig_discord.rest import Json, Rest, get_retry_delay

log = logging.getLogger("hellig.discord")

CHAT_INPUT = 1
STRING_OPTION = 3
MAX_COMMAND_COUNT = 100
MAX_OPTION_COUNT = 25
VALID_NAME = re.compile(r"[\w-]{1,32}")


async def register_commands(
    rest: Rest, inbox: Inbox, commands: Sequence[Command] | None = None
) -> None:
    """Create, update and delete commands one by one; a bulk PUT would delete all others."""
    definitions = _build_definitions(inbox.commands if commands is None else commands)
    application_id = (await rest.get("/oauth2/applications/@me"))["id"]
    path, state_name = f"/applications/{application_id}/commands", f"commands-{application_id}"
    registered = {
        command["name"]: command
        for command in await rest.get(path)
        if command.get("type", CHAT_INPUT) == CHAT_INPUT
    }
    existing_names = definitions.keys() & registered.keys()
    unchanged_names = {n for n in existing_names if _is_equal(definitions[n], registered[n])}

    if state := await inbox.load_state(state_name):
        owned_names = msgspec.json.decode(state, type=set[str]) | unchanged_names
    else:  # An identical command shows that Hellig has registered here from another store.
        owned_names = existing_names if unchanged_names else set()
    for name in sorted(existing_names - owned_names):
        log.warning(
            "The Discord application already has a command /%s that Hellig did not register, "
            "so it is left unchanged. Delete that command, or rename the flow.",
            name,
        )
        del definitions[name]
    obsolete_names = (owned_names & registered.keys()) - definitions.keys()

    # Saved first, so that a crash leaves no command without a record of its owner.
    await inbox.save_state(state_name, msgspec.json.encode(sorted({*definitions, *obsolete_names})))
    for name in obsolete_names:
        await _write_command(rest, name, "DELETE", f"{path}/{registered[name]['id']}")
    for name, definition in definitions.items():
        if name not in unchanged_names:
            await _write_command(rest, name, "POST", path, definition)


async def _write_command(
    rest: Rest, name: str, method: str, path: str, body: Json | None = None
) -> None:
    try:
        async for attempt in stamina.retry_context(
            partial(get_retry_delay, max_delay=120), timeout=None, name="discord.commands"
        ):
            with attempt:
                await rest.request(method, path, body)
    except Rejected as error:
        log.warning("Could not update the Discord command /%s: %s", name, error)


def _build_definitions(commands: Sequence[Command]) -> dict[str, Json]:
    valid_commands = {c.name.lower(): c for c in commands if VALID_NAME.fullmatch(c.name)}
    definitions = {
        name: _build_definition(command)
        for name, command in list(valid_commands.items())[:MAX_COMMAND_COUNT]
    }
    if len(definitions) < len(commands):
        log.warning(
            "Discord takes 100 slash commands, with names of up to 32 characters; "
            "the other %d must be typed.",
            len(commands) - len(definitions),
        )
    return definitions


def _build_definition(command: Command) -> Json:
    keys = dict.fromkeys(key.lower() for key in command.options if VALID_NAME.fullmatch(key))
    options = [{"type": STRING_OPTION, "name": key, "description": key} for key in keys]
    return {
        "type": CHAT_INPUT,
        "name": command.name.lower(),
        "description": truncate_text(command.description.strip() or command.name, 100),
        "options": options[:MAX_OPTION_COUNT],
    }


def _is_equal(definition: Json, registered: Json) -> bool:
    def get_signature(command: Json) -> tuple[str, list[str]]:
        return command["description"], [option["name"] for option in command.get("options") or ()]

    return get_signature(definition) == get_signature(registered)
