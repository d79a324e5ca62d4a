"""Builds a `Message` from a live or historical event, with the look-ups that it needs."""

import logging
from functools import partial

from cachetools import LRUCache

from hellig.chat import Message
from hellig_slack import parse
from hellig_slack.api import ApiClient, Json, retry_read
from hellig_slack.cache import LookupCache
from hellig_slack.content import Content, extract_content
from hellig_slack.directory import Directory
from hellig_slack.errors import PERMANENT_ERRORS
from hellig_slack.markup import find_unlabelled_ids

log = logging.getLogger("hellig.slack")

# Long enough to serve both events of one mention, and short enough to see edits.
CONTENT_TTL_SECONDS = 10


class MessageResolver:
    def __init__(self, api: ApiClient, directory: Directory) -> None:
        self._api = api
        self._directory = directory
        self._parents = LookupCache(self._fetch_parent, max_size=200, ttl=CONTENT_TTL_SECONDS)
        self._files = LookupCache(self._fetch_file, max_size=200, ttl=CONTENT_TTL_SECONDS)
        self._logged_warnings = LRUCache[tuple[str, str], bool](1000)

    def is_from_person(self, event: Json) -> bool:
        """Return whether a person wrote `event`. Log once for each app that addresses the bot."""
        me = self._directory.me
        if me.is_author(event):
            return False
        if app_id := parse.get_app_id(event):
            if parse.is_direct(event) or parse.mentions_bot(event, me):
                self._warn_once(
                    "slack: ignoring messages from %s: only people start or answer runs, not "
                    "bots, workflows or apps that post for a person. Use the HTTP API instead.",
                    app_id,
                )
            return False
        return bool(event.get("user")) and not parse.is_system_message(event)

    def resolve_from_cache(self, event: Json) -> Message | None:
        """Return the message, or None if it needs a request to Slack."""
        me = self._directory.me
        sender = self._directory.users.get_cached(event["user"])
        if not sender or self._needs_parent(event):
            return None
        content = self._extract_content(event)
        if content.files or content.quote or find_unlabelled_ids(content.text):
            return None
        return parse.parse_message(event, content, sender, me, {})

    async def resolve(self, event: Json) -> Message:
        """Return the message. A look-up that fails transiently is retried, never skipped."""
        sender = await retry_read(partial(self._directory.users.get, event["user"]))
        content = self._extract_content(event)
        for index, file in enumerate(content.files):
            # Slack Connect sends a stub with only an id.
            if file.get("id") and not file.get("name"):
                content.files[index] = file | await retry_read(partial(self._files.get, file["id"]))
        if self._needs_parent(event):
            key = event["channel"], event["thread_ts"]
            parent_text = await retry_read(partial(self._parents.get, key))
            content.quote = "\n\n".join(filter(None, (parent_text, content.quote)))
        names = await self._directory.get_names(find_unlabelled_ids(content.text + content.quote))
        return parse.parse_message(event, content, sender, self._directory.me, names)

    def close(self) -> None:
        self._parents.cancel_pending()
        self._files.cancel_pending()

    def _needs_parent(self, event: Json) -> bool:
        """Return whether `event` mentions the bot in a thread that the bot did not begin."""
        me = self._directory.me
        return (
            event.get("thread_ts") not in (None, event["ts"])
            and event.get("parent_user_id") != me.user
            and parse.mentions_bot(event, me)
        )

    def _extract_content(self, event: Json) -> Content:
        content = extract_content(event, self._directory.me.user)
        for shape in content.unknown_shapes:
            self._warn_once("slack: a message has content of an unknown shape: %r", shape)
        return content

    async def _fetch_parent(self, key: tuple[str, str]) -> str:
        chat, ts = key
        try:
            page = await self._api.get("conversations.replies", channel=chat, ts=ts, limit=1)
        except PERMANENT_ERRORS as error:
            log.warning("slack: cannot read the parent of thread %s in %s: %s", ts, chat, error)
            return ""
        parent: Json = next((each for each in page.get("messages") or () if each["ts"] == ts), {})
        if parent.get("subtype") == "tombstone":
            return ""
        content = extract_content(parent, self._directory.me.user)
        return "\n\n".join(filter(None, (content.text, content.quote)))

    async def _fetch_file(self, id: str) -> Json:
        try:
            return (await self._api.get("files.info", file=id)).get("file") or {}
        except PERMANENT_ERRORS:  # The stub stays, and a download reports the cause.
            return {}

    def _warn_once(self, template: str, value: str) -> None:
        if not self._logged_warnings.get((template, value)):
            self._logged_warnings[template, value] = True
            log.warning(template, value)
