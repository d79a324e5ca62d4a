"""The playground's state, arranged for its template."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from hellig.chat import Address
from hellig.chat.markdown import Document
from hellig.cli.dev.actions import DEFAULT_CHANNEL
from hellig.cli.dev.playground import Playground
from hellig.console.run_view import build_run_view
from hellig.engine.service.operations import RunDetails
from hellig.store.browsing import RunFilter
from hellig.testing.transcript import BOT, Line, get_platform_name

_MAX_MESSAGES = 100  # Per chat.
_MAX_RUNS = 8


@dataclass(slots=True)
class Entry:
    line: Line | None  # None in a reply that is still streaming.
    document: Document | None = None
    is_open_question: bool = False
    is_edited: bool = False


@dataclass(slots=True)
class ThreadView:
    id: str
    entries: list[Entry] = field(default_factory=list)
    reply_post_id: str = ""  # The latest open question, or else the latest post.
    has_question: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonView:
    id: str
    name: str
    roles: list[str]
    direct_entries: list[Entry]
    channel: str
    channels: list[str]
    threads: list[ThreadView]


def _iterate_entries(
    playground: Playground, chat: str, name: str
) -> Iterator[tuple[Address, Entry]]:
    transcript = playground.transcript
    if not (platform := playground.platforms.get(get_platform_name(chat))):
        return
    lines = [line for line in transcript.lines if line.chat == chat and line.only_for in ("", name)]
    edited_ids = {line.edits for line in lines}
    messages = [line for line in lines if not (line.edits or line.id in platform.click_ids)]
    for line in messages[-_MAX_MESSAGES:]:
        assert line.address
        is_open, document = line.id in transcript.questions, platform.documents.get(line.id)
        post = transcript.posts.get(line.id, line)
        yield line.address, Entry(post, document, is_open, line.id in edited_ids)
    for address, document in platform.drafts.values():
        if address.chat == chat.partition(":")[2]:
            yield address, Entry(None, document)


def _build_threads(playground: Playground, chat: str, name: str) -> list[ThreadView]:
    threads: dict[str, ThreadView] = {}
    for address, entry in _iterate_entries(playground, chat, name):
        thread = threads.setdefault(address.thread, ThreadView(address.thread))
        thread.entries.append(entry)
        if entry.line and entry.line.sender == BOT and not entry.line.only_for:
            if entry.is_open_question or not thread.has_question:
                thread.reply_post_id = entry.line.id
            thread.has_question |= entry.is_open_question
    return list(threads.values())


def build_person_views(playground: Playground) -> Iterator[PersonView]:
    lines = [line for line in playground.transcript.lines if line.address]
    channel_ids = list(
        {line.chat: None for line in lines if line.address and not line.address.direct}
    )
    for id, name in playground.people.names.items():
        prefix = f"{get_platform_name(id)}:"
        used = [chat.removeprefix(prefix) for chat in channel_ids if chat.startswith(prefix)]
        channel = playground.selected_channels.get(id) or [*used, DEFAULT_CHANNEL][0]
        yield PersonView(
            id=id,
            name=name,
            roles=playground.people.get_roles(id),
            direct_entries=[entry for _, entry in _iterate_entries(playground, id, name)],
            channel=channel,
            channels=list(dict.fromkeys([DEFAULT_CHANNEL, *used, channel])),
            threads=_build_threads(playground, prefix + channel, name),
        )


class RunPanel:
    def __init__(self) -> None:
        self._locations = LRUCache[tuple[object, ...], dict[str, str]](_MAX_RUNS)

    async def build_context(self, playground: Playground, run_id: str) -> dict[str, Any]:
        """Show the run `run_id`, or else the latest one."""
        engine = playground.get_engine()
        # The paused clock gives runs equal start times, and then their ids decide the order.
        runs = (await engine.operations.search_runs(RunFilter(), _MAX_RUNS)).runs
        selected = next((run for run in runs if run.id == run_id), next(iter(runs), None))
        if not (selected and (details := await engine.operations.get_run(selected.id))):
            return {}
        locations = await self._locate_steps(playground, details)
        return {
            "runs": runs,
            "view": build_run_view(details, engine.app.flows, locations=locations),
        }

    async def _locate_steps(self, playground: Playground, details: RunDetails) -> dict[str, str]:
        """A reload moves lines, so the stored locations may be out of date."""
        run = details.run
        if run.checkpoint or not run.steps:
            return {}
        key = playground.engine_count, run.id, *run.steps
        if key not in self._locations:
            self._locations[key] = await playground.get_engine().operations.locate_steps(run)
        return self._locations[key]
