"""A loopback Slack with OAuth: one app, one event stream, and a `FakeSlack` for each workspace."""

import itertools
import time
from base64 import b64encode

import aiohttp
from aiohttp import web
from yarl import URL

from tests.fakes.slack import FakeSlack
from tests.fakes.slack_api import BOT, BOT_ID, BOT_TOKEN, TEAM, WebApi
from tests.fakes.slack_events import SIGNING_SECRET

CLIENT_ID, CLIENT_SECRET = "1234.5678", "loopback-client-secret"
ENCRYPTION_KEY = "loopback-encryption-key-0123456789"


class Workspace(FakeSlack):
    """Its user and chat ids repeat those of other workspaces, which Slack does not rule out."""

    def __init__(self, app, team, enterprise=None, is_org_install=False):
        super().__init__()
        self.app, self.team, self.url = app, team, app.url
        self.enterprise, self.is_org_install = enterprise, is_org_install
        self.installation_id = enterprise if is_org_install else team
        self.prefix = "slack" if team == TEAM else f"slack@{self.installation_id}"
        self.violations, self._watchers = app.violations, app._watchers
        self.events, self.api = WorkspaceEvents(self), WebApi(self)
        self.refresh_token = None

    def qualify_id(self, id):
        """Convert one of the fake's ids, such as `slack:U1`, to the bot's."""
        return self.prefix + id.removeprefix("slack")

    def get_team(self, person):
        return "TOUTSIDE" if person in self.outsiders else self.team

    def person_id(self, person):
        if self.is_org_install:
            self.user_fields.setdefault(
                person, {"enterprise_user": {"enterprise_id": self.enterprise}}
            )
        return super().person_id(person)

    def expire_tokens(self):
        for token, (workspace, _) in self.app.tokens.items():
            if workspace is self:
                self.app.tokens[token] = self, "token_expired"

    def revoke_tokens(self):
        self.refresh_token = None
        for token, (workspace, _) in self.app.tokens.items():
            if workspace is self:
                self.app.tokens[token] = self, "account_inactive"

    async def send_revocation(self, type, age=0):
        tokens = {"tokens": {"bot": [BOT]}} if type == "tokens_revoked" else {}
        await self._deliver_event({"type": type, "event_ts": str(time.time() - age)} | tokens)


class WorkspaceEvents:
    """Addresses a workspace's payloads, and delivers them on the app's connections."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.authorized = workspace  # In a shared channel, Slack picks any one installation.

    async def deliver(self, kind, payload, attempts=0, **options):
        own, target = self.workspace, self.authorized
        if kind == "events_api":
            authorization = {
                "enterprise_id": target.enterprise,
                "team_id": None if target.is_org_install else target.team,
                "is_enterprise_install": target.is_org_install,
                "user_id": BOT,
                "is_bot": True,
            }
            fields = {"team_id": own.team, "authorizations": [authorization]}
            fields["is_ext_shared_channel"] = target is not own
        elif kind == "slash_commands":
            fields = {"team_id": own.team, "is_enterprise_install": str(own.is_org_install).lower()}
            fields |= {"enterprise_id": own.enterprise} if own.enterprise else {}
        else:
            fields = {
                "team": None if own.is_org_install else {"id": own.team},
                "enterprise": own.enterprise and {"id": own.enterprise},
                "is_enterprise_install": own.is_org_install,
            }
        await own.app.events.deliver(kind, payload | fields, attempts, **options)


class FakeSlackApp(FakeSlack):
    """With `token_lifetime`, tokens rotate. Reusing a refresh token is a violation."""

    def __init__(self, http=False):
        super().__init__(http)
        self.token_lifetime = None
        self.tokens = {}  # The workspace of each token, and the error that it now gets, if any.
        self.workspaces = {}
        self.refresh_count = 0
        self.on_refresh = None  # async (), awaited before the response goes out.
        self._codes, self._used_refresh_tokens = {}, set()
        self._token_serial = itertools.count(1)

    async def start(self):
        self._api = WebApi(self)
        app = web.Application()
        app.router.add_get("/oauth/v2/authorize", self._authorize)
        app.router.add_post("/api/oauth.v2.access", self._grant_token)
        app.router.add_route("*", "/api/{method}", self._serve_api)
        app.router.add_get("/link", self.events.serve)
        app.router.add_post("/upload/{id}", self._upload)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    @property
    def env(self):
        env = super().env | {
            "SLACK_CLIENT_ID": CLIENT_ID,
            "SLACK_CLIENT_SECRET": CLIENT_SECRET,
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "HELLIG_ENCRYPTION_KEY": ENCRYPTION_KEY,
        }
        del env["SLACK_BOT_TOKEN"]
        return env

    def add_workspace(self, team, **options):
        """The workspace `TEAM` also has the token `BOT_TOKEN`."""
        workspace = self.workspaces[team] = Workspace(self, team, **options)
        if team == TEAM:
            self.tokens[BOT_TOKEN] = workspace, None
        return workspace

    async def begin_installation(self, workspace, bot_url):
        """Act as a browser up to Slack's redirect. Return its query and the bot's cookie."""
        response = await fetch_page(f"{bot_url}/slack/install")
        assert response.status == 302
        assert response.headers["Location"].startswith(f"{self.url}/")
        consent = URL(response.headers["Location"]).update_query(team=workspace.team)
        redirect = URL((await fetch_page(consent)).headers["Location"])
        return dict(redirect.query), response.headers["Set-Cookie"].partition(";")[0]

    async def install(self, workspace, bot_url):
        query, cookie = await self.begin_installation(workspace, bot_url)
        return await fetch_page(f"{bot_url}/slack/oauth_redirect", query, cookie)

    async def _authorize(self, request):
        query = request.query
        if query.get("client_id") != CLIENT_ID or not query.get("scope"):
            raise web.HTTPBadRequest
        code = f"code-{next(self._token_serial)}"
        self._codes[code] = self.workspaces[query["team"]], query
        location = URL("redirect").with_query(code=code, state=query["state"])
        return web.Response(status=302, headers={"Location": str(location)})

    async def _grant_token(self, request):
        args = dict(request.query) | dict(await request.post())
        credentials = b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {credentials}":
            return _refuse("bad_client_secret")
        if faults := self.faults["oauth.v2.access"]:
            return _refuse(faults.popleft())
        if args.get("grant_type") == "refresh_token":
            return await self._refresh_token(args["refresh_token"])
        workspace, consent = self._codes.pop(args.get("code"), (None, None))
        if not workspace:
            return _refuse("invalid_code")
        if args.get("redirect_uri") != consent.get("redirect_uri"):
            return _refuse("bad_redirect_uri")
        workspace.scopes = set(consent["scope"].split(","))
        return self._issue_token(workspace)

    async def _refresh_token(self, token):
        if token in self._used_refresh_tokens:
            self.violations.append("a refresh token was used twice")
        owners = [each for each in self.workspaces.values() if each.refresh_token == token]
        if not owners:
            return _refuse("invalid_refresh_token")
        self._used_refresh_tokens.add(token)
        self.refresh_count += 1
        response = self._issue_token(owners[0])
        self.changed()
        if self.on_refresh:
            await self.on_refresh()
        return response

    def _issue_token(self, workspace):
        serial = next(self._token_serial)
        body = {
            "ok": True,
            "access_token": f"{'xoxe.' if self.token_lifetime else ''}xoxb-issued-{serial}",
            "token_type": "bot",
            "scope": ",".join(workspace.scopes),
            "bot_user_id": BOT,
            "team": {"id": workspace.team, "name": f"<{workspace.team}>"},
            "enterprise": workspace.enterprise and {"id": workspace.enterprise, "name": "Org"},
            "is_enterprise_install": workspace.is_org_install,
        } | ({"team": None} if workspace.is_org_install else {})
        if self.token_lifetime:
            workspace.refresh_token = f"xoxe-issued-{serial}"
            body |= {"refresh_token": workspace.refresh_token, "expires_in": self.token_lifetime}
        self.tokens[body["access_token"]] = workspace, None
        return web.json_response(body)

    async def _serve_api(self, request):
        method = request.match_info["method"]
        if method == "apps.connections.open":
            return await self._api.serve(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        workspace, error = self.tokens.get(token, (None, "invalid_auth"))
        if error:
            return _refuse(error)
        if method == "auth.revoke":
            self.tokens[token] = workspace, "token_revoked"
            return web.json_response({"ok": True, "revoked": True})
        if method == "auth.test":
            bot = {"user": "hellig", "user_id": BOT, "bot_id": BOT_ID}
            return web.json_response({"ok": True, "team_id": workspace.installation_id} | bot)
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {BOT_TOKEN}"
        return await workspace.api.serve(request.clone(headers=headers))

    async def _upload(self, request):
        id = request.match_info["id"]
        [api] = (each.api for each in self.workspaces.values() if id in each.api.uploads)
        return await api.upload(request)


def _refuse(code):
    return web.json_response({"ok": False, "error": code})


async def fetch_page(url, query=None, cookie=None):
    """Return the response to a GET, with its body read and no redirect followed."""
    headers = {"Cookie": cookie} if cookie else {}
    async with aiohttp.ClientSession() as session:
        response = await session.get(url, params=query, headers=headers, allow_redirects=False)
        await response.read()
        return response
