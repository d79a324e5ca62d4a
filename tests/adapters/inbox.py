"""An `Inbox` that records what an adapter passes on."""

import contextlib


class RecordingInbox:
    def __init__(self, platform, commands=()):
        self._changed = platform.changed  # So that `platform.until` sees what arrives here.
        self.commands = commands
        self.messages = []
        self.clicks = []
        self.submissions = []
        self.form_result = None  # The answer to every submission.
        self.connections = []  # `missed`, once per connection.
        self.disconnections = []
        self.moves = []
        self.caught_up_after = []  # The message count at each `caught_up`.
        self.state = {}
        self.allowed = set()
        self.notice = None  # The answer to every click.
        self.storing = None  # async (), awaited before anything is recorded as stored.

    async def connected(self, identity, *, missed=True):
        self.identity = identity
        self._record(self.connections, missed)

    def disconnected(self, reason):
        self._record(self.disconnections, reason)

    async def accept(self, *messages):
        if self.storing:
            await self.storing()
        self._record(self.messages, *messages)

    async def click(self, click):
        if self.storing:
            await self.storing()
        self._record(self.clicks, click)
        return self.notice

    async def submit_form(self, click, values):
        self._record(self.submissions, (click, values))
        return self.form_result

    def use_locale(self, locale):
        return contextlib.nullcontext()

    async def admits(self, id):
        return id in self.allowed

    def caught_up(self):
        self._record(self.caught_up_after, len(self.messages))

    async def load_state(self, name):
        return self.state.get(name)

    async def save_state(self, name, value):
        self.state[name] = value
        self._changed()

    async def moved(self, old_chat, new_chat, *, keeps_ids=False):
        self._record(self.moves, (old_chat, new_chat))

    async def exclusively(self, name, work):
        await work()

    def _record(self, log, *entries):
        log.extend(entries)
        self._changed()
