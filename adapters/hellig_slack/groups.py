"""Members of user groups. They are not cached: a role is checked again at each answer."""

from hellig.chat import Refused
from hellig_slack.api import ApiClient
from hellig_slack.errors import TRANSIENT_ERRORS

SCOPE = "usergroups:read"
_FIXES = {
    "missing_scope": f"Add the scope {SCOPE}, then reinstall the app.",
    "no_such_subteam": "Copy the id from the group's page under People > User groups.",
    "plan_upgrade_required": "User groups need a paid plan. List the people's ids instead.",
}


async def list_members(api: ApiClient, group: str) -> list[str]:
    prefix, kind, *ids = group.split(":")
    if kind != "group" or len(ids) not in (1, 2):
        raise Refused(f"{group} is not a user group. Write it as {prefix}:group:S123.")
    # An organization's token needs the group's workspace: slack@E123:group:T123:S123.
    params = dict(zip(("usergroup", "team_id"), reversed(ids), strict=False))
    try:
        response = await api.get("usergroups.users.list", **params)
    except (Refused, *TRANSIENT_ERRORS) as error:
        if fix := _FIXES.get(str(error)):
            raise Refused(f"Slack did not list {group} ({error}). {fix}") from None
        raise
    return [f"{prefix}:{id}" for id in response.get("users") or ()]
