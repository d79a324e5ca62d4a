"""The loopback platforms, with one group each: a user group, a role, or a chat's admins.

`group` is its entry for a role's list, and `members` holds the names of the people in it.
`fail_lookups()` makes the platform refuse every further look-up of it.
"""

from aiohttp import web

from tests.fakes import discord_api, slack_api
from tests.fakes.discord import MEMBER, FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_methods import BOT


class SlackWithGroups(FakeSlack):
    group = "slack:group:S123"

    def __init__(self):
        super().__init__()
        self.members = []
        self.scopes.add("usergroups:read")

    def create_api(self):
        return SlackGroupApi(self)

    def fail_lookups(self):
        self.scopes.discard("usergroups:read")


class SlackGroupApi(slack_api.WebApi):
    async def usergroups_users_list(self, args):
        if f"slack:group:{args['usergroup']}" != self.slack.group:
            raise slack_api.Refusal("no_such_subteam")
        ids = map(self.slack.person_id, self.slack.members)
        return {"users": [id.removeprefix("slack:") for id in ids]}


class DiscordWithGroups(FakeDiscord):
    group = "discord:role:42"

    def __init__(self):
        super().__init__()
        self.members = []
        self.has_members_intent = True
        self.non_members = set()  # People who are not in the server.
        self.api = DiscordGroupApi(self)

    def fail_lookups(self):
        for handler in ("get_member", "list_members"):
            self.api.errors[handler] += [(404, 10004)] * 100


class DiscordGroupApi(discord_api.Api):
    def routes(self):
        path = "/api/v10/guilds/{guild}/members"
        return [
            *super().routes(),
            web.get(path, self._wrap(self.list_members)),
            web.get(path + "/{user}", self._wrap(self.get_member)),
        ]

    def _list_guild_members(self, request):
        discord = self.discord
        if request.match_info["guild"] != discord.guild:
            raise discord_api.Refusal(404, 10004, "Unknown Guild")
        holders = {discord.person_id(name).removeprefix("discord:") for name in discord.members}
        return {
            id: MEMBER | {"user": user, "roles": ["42"] if id in holders else []}
            for id, user in discord.users.items()
            if user["username"] not in discord.non_members
        }

    async def get_member(self, request):
        if not (member := self._list_guild_members(request).get(request.match_info["user"])):
            raise discord_api.Refusal(404, 10007, "Unknown Member")
        return member

    async def list_members(self, request):
        members = self._list_guild_members(request)
        if not self.discord.has_members_intent:
            raise discord_api.Refusal(403, 50001, "Missing Access")
        limit, after = int(request.query.get("limit", 1)), int(request.query.get("after", 0))
        self._require(1 <= limit <= 1000, "limit not 1 to 1000")
        return [members[id] for id in sorted(members, key=int) if int(id) > after][:limit]


class TelegramWithGroups(FakeTelegram):
    def __init__(self):
        super().__init__()
        self.members = []
        self._staff_chat = self.channel_id("staff")
        self.group = self._staff_chat.replace(":", ":admins:")

    def fail_lookups(self):
        self.kick(self._staff_chat)

    async def api_getchatadministrators(self, params):
        self._target(params)
        users = [*map(self._user, self.members), BOT]
        return [
            {"status": "administrator" if index else "creator", "user": user, "is_anonymous": False}
            for index, user in enumerate(users)
        ]


PLATFORMS = {"slack": SlackWithGroups, "discord": DiscordWithGroups, "telegram": TelegramWithGroups}
