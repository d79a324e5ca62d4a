"""What `hellig doctor` says about dynamic roles."""

from collections.abc import AsyncIterator, Mapping

from hellig.chat import Adapter, Finding, Refused, SupportsGroups, UnlistableGroupError
from hellig.cli.output import count
from hellig.engine.access import RoleFunction, Roles, list_entries, list_groups
from hellig.engine.roles import call_function
from hellig.settings import adapter_classes, configured_platforms


async def check_roles(roles: Roles, settings: Mapping[str, str]) -> AsyncIterator[Finding]:
    for group in list_groups(roles):
        yield await _check_group(group, settings)
    for name, role in roles.items():
        for entry in list_entries(role):
            if callable(entry):
                yield await _check_function(name, entry)


async def _check_function(role: str, function: RoleFunction) -> Finding:
    try:
        members = await call_function(function)
    except (Exception, SystemExit) as error:  # Only a warning, since the bot serves regardless.
        return Finding("warning", f"The function of the role {role} failed: {error!r}")
    text = f"The function of the role {role} returns {count(len(members), 'member')}."
    return Finding("ok" if members else "warning", text)


async def _check_group(group: str, settings: Mapping[str, str]) -> Finding:
    if (name := group.partition(":")[0]) not in configured_platforms(settings):
        text = f"{group} has no members, because {name} has no token."
        return Finding("warning", text, f"hellig setup {name}")
    adapter: Adapter = adapter_classes()[name].load()(settings)
    try:
        if not isinstance(adapter, SupportsGroups):
            return Finding("failure", f"{name.title()} cannot resolve {group}.", "List person ids.")
        members = await adapter.list_members(group)
    except UnlistableGroupError as error:
        text = (
            f"{group} cannot be listed: {error}. Its members can answer in a channel, but each=, "
            "get_members and approvals by DM fail."
        )
        return Finding("warning", text, f"hellig setup {name}")
    except Refused as error:
        problem, stop, fix = str(error).partition(". ")
        return Finding("failure", problem + stop.strip(), fix)
    finally:
        await adapter.close()
    return Finding("ok" if members else "warning", f"{group} has {count(len(members), 'member')}.")
