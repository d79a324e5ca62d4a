"""One thread inside a batch, and the ways to post to it."""

from collections.abc import Sequence

from hellig.chat import Address, Attachment, Button, Message
from hellig.engine import limits
from hellig.engine.batch import Batch
from hellig.engine.roles import RoleLookup
from hellig.engine.threads.privacy import mask_post, mask_private
from hellig.errors import RunError
from hellig.locales import translate
from hellig.secrets import conceal
from hellig.session import HISTORY_ENTRIES, entry
from hellig.state.records import StoredText, clean_text, create_id
from hellig.state.runs import Run
from hellig.state.threads import InboxItem, OutboxItem, Thread, Wait, get_chat_id
from hellig.state.values import register_file
from hellig.text import MASK, Text
from hellig.values import File

INLINE_POST_COUNT = 20
_MAX_NOTICE_BACKLOG = 50


def get_route_id(batch: Batch, chat: str, bare_chat: str, message_id: str) -> str:
    """Name a message in its canonical chat. A chat that has moved may number its messages anew."""
    platform, _, canonical = chat.partition(":")
    if bare_chat == canonical or batch.unit.get_alias(f"{platform}:{bare_chat}")[1]:
        return message_id
    return f"{bare_chat}/{message_id}"


def add_to_transcript(run: Run, role: str, text: str) -> None:
    run.transcript.append(entry(role, clean_text(conceal(mask_private(run, text)))))
    del run.transcript[:-HISTORY_ENTRIES]


class ThreadContext:
    __slots__ = ("batch", "chat", "key", "lookup", "now", "platform", "thread")

    def __init__(self, batch: Batch, key: str, thread: Thread) -> None:
        self.batch, self.key, self.thread, self.now = batch, key, thread, batch.now
        self.chat, self.platform = get_chat_id(key), batch.platforms.find(key)
        self.lookup: RoleLookup | None = None  # One that returned in this batch.
        batch.touched_threads[key] = self

    @property
    def current_chat(self) -> str:
        """The chat's id today, such as `slack:C123`; `chat` is its first."""
        return f"{self.chat.partition(':')[0]}:{self.thread.address.chat}"

    @property
    def is_channel_marker(self) -> bool:
        """This row only records how far the channel's mentions have been read."""
        return self.key.endswith("|") and not self.thread.address.direct

    @property
    def needs_backfill(self) -> bool:
        """Messages may be missing here, so the inbox must wait for the platform's history."""
        platform = self.platform
        if platform is None or self.thread.generation >= platform.generation:
            return False
        return bool(platform.mentions if self.is_channel_marker else platform.history)

    @property
    def has_blocking_wait(self) -> bool:
        return any(map(self.is_blocking, self.thread.waits))

    def is_blocking(self, wait: Wait) -> bool:
        """In a DM, a choice that is put to a role leaves its reader free to do other things."""
        if not (wait.by or wait.is_remote or wait.quorum):
            return True
        has_buttons = wait.form and wait.form.is_modal and not wait.is_private
        is_side_request = (wait.choices or has_buttons) and wait.by and not wait.sole_answerer
        return not (
            self.thread.address.direct and (wait.is_remote or wait.quorum or is_side_request)
        )

    def get_resolved_roles(self, person: str) -> Sequence[str]:
        return self.lookup.get_roles(person) if self.lookup else ()

    def note_message(self, message: Message) -> None:
        thread = self.thread
        thread.active_at = self.batch.minute
        if message.order > thread.latest_order:
            thread.latest_order = message.order
        if message.order > thread.backfill_cursor and not self.needs_backfill:
            thread.backfill_cursor = message.order

    def post(self, text: str, run: Run | None = None) -> OutboxItem:
        thread = self.thread
        if run and run.has_private_answers:
            text = mask_post(run, text)
        stored = StoredText.from_text(text)
        post = OutboxItem(create_id(9), stored, self.now, thread.anchor, run.key if run else "")
        if (
            run
            and (draft := run.draft)
            and run.thread_key == self.key
            and (run.checkpoint or draft.step_id not in run.steps)
        ):
            post.key, post.draft, run.draft = draft.key, draft, None
        start, end = thread.overflow
        if start < end or len(thread.outbox) >= INLINE_POST_COUNT:
            self.batch.unit.overflow.add((self.key, "outbox", end), post)
            thread.overflow = start, end + 1
        else:
            thread.outbox.append(post)
        return post

    def refill_outbox(self, count: float = INLINE_POST_COUNT) -> None:
        thread, overflow = self.thread, self.batch.unit.overflow
        start, end = thread.overflow
        while start < end and len(thread.outbox) < count:
            if post := overflow.get(self.key, "outbox", start):
                thread.outbox.append(post)
            overflow.put((self.key, "outbox", start), None)
            start += 1
        thread.overflow = (start, end) if start < end else (0, 0)

    def say(self, run: Run, text: str) -> OutboxItem | None:
        """Post for a run; return the last post, unless `text` is blank."""
        if len(text) > limits.POST_CHARACTERS:
            raise RunError(
                translate("A message was too long to post."), "The limit is 1 MB of text."
            )
        if run.checkpoint and run.post_count >= limits.POSTS_PER_RUN:
            raise RunError(
                translate(
                    "I stopped after {count} posts in one run.", count=f"{limits.POSTS_PER_RUN:,}"
                )
            )
        run.post_count += 1
        files, post = text.files if isinstance(text, Text) else (), None
        if text.strip() and not (files and text == files[0].name):
            post = self.post(text, run)
        for file in files:
            post = self.upload(run, file)
        if post and self.key == run.thread_key:
            add_to_transcript(run, "assistant", text)
        if not run.checkpoint and self.thread.run_key == run.key:
            self.thread.keeps_unread = True
        return post

    def upload(self, run: Run, file: File) -> OutboxItem:
        if run.has_private_answers and file.from_store and file.name in run.private_texts:
            return self.post(MASK, run)
        register_file(file, [])
        self.batch.keep_files(self.chat, [file])
        post = self.post("", run)
        post.file = Attachment(clean_text(file.name), file.type, file.size, file.id)
        return post

    def edit(self, key: str, text: str, buttons: list[Button], run: Run | None = None) -> None:
        """Change the post `key`. An edit that has not been tried yet is replaced."""
        outbox = self.thread.outbox
        outbox[:] = [
            post for post in outbox if post.edits != key or post.tried_at or post.is_editable
        ]
        post = self.post(text)
        post.edits, post.buttons, post.run_key = key, buttons, run.key if run else ""

    def notify(self, text: str, to: Message | None = None) -> None:
        """Post a notice of the engine's own, as a reply if it answers a message."""
        thread = self.thread
        if thread.overflow[1] - thread.overflow[0] >= _MAX_NOTICE_BACKLOG:
            last = self.batch.unit.overflow.get(self.key, "outbox", thread.overflow[1] - 1)
            if last and not last.run_key:
                return
        post = self.post(text)
        if to:
            post.anchor, post.aside = to.anchor, not (thread.run_key or thread.waits)

    def push_unread(self, item: InboxItem) -> bool:
        """Keep a message for `receive_message`. Return False if too many are unread."""
        start, end = self.thread.unread
        if end - start >= limits.UNREAD_MESSAGES:
            return False
        self.batch.unit.unread.add((self.key, "unread", end), item)
        self.thread.unread = start, end + 1
        return True

    def peek_unread(self) -> InboxItem | None:
        while self.thread.unread != (0, 0):
            if item := self.batch.unit.unread.get(self.key, "unread", self.thread.unread[0]):
                return item
            self.drop_unread()
        return None

    def drop_unread(self) -> None:
        start, end = self.thread.unread
        self.batch.unit.unread.put((self.key, "unread", start), None)
        self.thread.unread = (start + 1, end) if start + 1 < end else (0, 0)


def find_thread(batch: Batch, key: str) -> ThreadContext | None:
    if context := batch.touched_threads.get(key):
        return context  # type: ignore[no-any-return]
    thread = batch.unit.get_thread(key)
    return ThreadContext(batch, key, thread) if thread else None


def open_thread(batch: Batch, key: str, address: Address) -> ThreadContext:
    """Return the thread at `key`, creating it at `address` if there is none."""
    if context := batch.touched_threads.get(key):
        return context  # type: ignore[no-any-return]
    if (thread := batch.unit.get_thread(key)) is None:
        platform = batch.platforms.find(key)
        thread = Thread(address, batch.minute, platform.generation if platform else 0)
        thread.loose = not (address.direct or address.thread)
        batch.unit.threads.put((key,), thread)
    return ThreadContext(batch, key, thread)


def is_dm_key(run: Run, key: str) -> bool:
    """Return whether one of a run's threads is a DM. An adapter may take a person for a channel."""
    address = run.address if key == run.thread_key else run.addresses.get(key)
    return bool(key) and (address is None or address.direct)


def open_run_thread(batch: Batch, run: Run, key: str) -> ThreadContext:
    """Return one of a run's threads. A DM's row may have been deleted while it was idle."""
    if key == run.thread_key:
        return open_thread(batch, key, run.address)
    address = run.addresses.get(key) or Address(get_chat_id(key).partition(":")[2], direct=True)
    return open_thread(batch, key, address)
