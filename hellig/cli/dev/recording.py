"""Records the playground's actions, and writes them as a `hellig.testing` test."""

import base64
import contextlib
import json
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from hellig.chat import File
from hellig.cli.dev.people import People
from hellig.llm.failures import ModelError
from hellig.llm.model import Model
from hellig.llm.replies import Json, Reply
from hellig.testing.transcript import BOT, Line, Transcript

_RUN_ID_OR_NEWLINE = re.compile(r"\b[0-9a-f]{16}\b|\n")
_RESERVED_NAMES = ("base64", "bot", "chat", "hellig", "runpy")
_LINE_LENGTH = 100
_FRAGMENT_LENGTH = 60
_FRAGMENTS_PER_POST = 3


@dataclass(slots=True, kw_only=True)
class Action:
    code: str
    at: datetime
    line_index: int  # The transcript's length before it.
    person_id: str = ""  # If set, `code` is a method call on that person.
    referenced_index: int | None = None  # Of the earlier line that it replies to or clicks.
    granted_role: tuple[str, str] | None = None  # A person id and a role.
    has_expectations: bool = True
    model_script: list[str] = field(default_factory=list)


def format_value(value: object) -> str:
    """Return a Python literal, with double quotes where that needs no escape."""
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def format_call(function: str, /, *arguments: object, **keywords: object) -> str:
    parts = list(map(format_value, arguments))
    for name, value in keywords.items():
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        parts.append(f"{name}={format_value(value)}" if is_plain else f"**{ {name: value}!r}")
    return f"{function}({', '.join(parts)})"


class Code:
    """An argument of `format_call` that is source code."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __repr__(self) -> str:
        return self._source


class Recording:
    def __init__(self, transcript: Transcript, people: People) -> None:
        self._transcript, self._people = transcript, people
        self.actions: list[Action] = []
        self._idle_index = 0  # The latest action before which no run was open.
        self._first_index = 0
        self._files: dict[str, File] = {}  # By the name of its constant.

    def create_action(self, code: str, **fields: Any) -> Action:
        transcript = self._transcript
        return Action(
            code=code, at=transcript.get_time(), line_index=len(transcript.lines), **fields
        )

    def note_idle(self) -> None:
        self._idle_index = len(self.actions)

    def note_reload(self) -> None:
        """Keep only the actions that open runs depend on, and none of the old code's texts."""
        self._first_index = self._idle_index
        for action in self.actions:
            action.has_expectations = False

    def add_file(self, file: File) -> Code:
        self._files[name := f"FILE_{len(self._files) + 1}"] = file
        return Code(name)

    @contextlib.contextmanager
    def record_model_calls(self) -> Iterator[None]:
        complete = Model.complete

        async def complete_and_record(model: Model, messages: list[Json], **options: Any) -> Reply:
            script = self.actions[-1].model_script if self.actions else []
            try:
                reply = await complete(model, messages, **options)
            except ModelError:
                script.append("chat.model.fails()")
                raise
            script.extend(_script_reply(reply, is_plan=bool(options.get("schema"))))
            return reply

        with mock.patch.object(Model, "complete", complete_and_record):
            yield

    def write_test(self, app_path: Path, platforms: Sequence[str]) -> str:
        actions = self.actions[self._first_index :]
        if actions and any(
            action.referenced_index is not None and action.referenced_index < actions[0].line_index
            for action in actions
        ):
            actions = self.actions
        start = actions[0].at if actions else self._transcript.get_time()
        options: dict[str, object] = {"start": start.isoformat(" ")}
        if list(platforms) != ["slack"]:
            options["platform"] = Code(json.dumps(list(platforms)))
        variables = self._name_variables({action.person_id for action in actions})
        body = [f"chat = {format_call('hellig', Code('bot'), **options)}"]
        later_roles = {action.granted_role for action in actions}
        for id in self._people.names:
            roles = [r for r in self._people.get_direct_roles(id) if (id, r) not in later_roles]
            assignment = f"{variables[id]} = " if id in variables else ""
            body.append(assignment + self.format_person(id, *roles))
        ends = [action.line_index for action in actions[1:]] + [len(self._transcript.lines)]
        for action, end in zip(actions, ends, strict=False):
            receiver = f"{variables[action.person_id]}." if action.person_id else ""
            body += ["", *action.model_script, receiver + action.code]
            if action.has_expectations:
                body += self._write_expectations(self._transcript.lines[action.line_index : end])
        indented = "\n".join(line and f"    {line}" for line in body)
        files = {name: file for name, file in self._files.items() if name in indented}
        header = _write_header(app_path, has_files=bool(files))
        constants = "".join(f"\n\n{_write_file(*item)}\n" for item in files.items())
        return f"{header}\n\n\ndef test_conversation(hellig):\n{indented}\n{constants}"

    def format_person(self, id: str, *roles: str) -> str:
        name = self._people.names[id]
        options = {} if id == self._people.get_default_id(name) else {"id": id}
        return format_call("chat.person", name, *roles, **options)

    def _name_variables(self, person_ids: set[str]) -> dict[str, str]:
        variables: dict[str, str] = {}
        for id, name in self._people.names.items():
            variable = re.sub(r"\W+", "_", name.lower()).strip("_")
            if not variable.isidentifier() or keyword.iskeyword(variable):
                variable = "person"
            while variable in (*_RESERVED_NAMES, *variables.values()):
                variable += "_"
            if id in person_ids:
                variables[id] = variable
        return variables

    def _write_expectations(self, lines: list[Line]) -> Iterator[str]:
        # Quick edits coalesce, so only the last text of each post is certain to appear.
        latest = {line.edits or line.id: line for line in lines if line.sender == BOT}
        for line in latest.values():
            if line.file:
                file_names = "[line.file.name for line in chat.replies if line.file]"
                yield f"assert {format_value(line.file.name)} in {file_names}"
            fragments = filter(None, map(str.strip, _RUN_ID_OR_NEWLINE.split(line.text)))
            texts = [_shorten_text(text) for text in fragments if any(map(str.isalnum, text))]
            chat = line.chat.removeprefix(f"{self._people.default_platform}:")
            for count in range(min(len(texts), _FRAGMENTS_PER_POST), 0, -1):
                is_direct = line.address and line.address.direct
                target = line.chat if is_direct else chat
                call = format_call("chat.expect", *texts[:count], chat=target)
                if count == 1 or len(call) <= _LINE_LENGTH - 4:
                    yield call
                    break


def _shorten_text(text: str) -> str:
    if len(text) <= _FRAGMENT_LENGTH:
        return text
    return text[:_FRAGMENT_LENGTH].rsplit(" ", 1)[0]


def _script_reply(reply: Reply, *, is_plan: bool) -> list[str]:
    try:
        if is_plan:
            return [format_call("chat.model.plans", json.loads(reply["text"])["steps"])]
        calls = [
            format_call("chat.model.calls", call["name"], **json.loads(call["arguments"] or "{}"))
            for call in reply["calls"]
        ]
    except ValueError, KeyError, TypeError:
        return []  # The caller rejects this reply and asks again, which the test can skip.
    return calls or [format_call("chat.model.replies", reply["text"])]


def _write_header(app_path: Path, *, has_files: bool) -> str:
    header = "import base64\n\nfrom hellig import File\n\n" if has_files else ""
    if app_path.stem.isidentifier() and not keyword.iskeyword(app_path.stem):
        return f"{header}from {app_path.stem} import bot"
    return f'import runpy\n{header}\nbot = runpy.run_path({format_value(app_path.name)})["bot"]'


def _write_file(name: str, file: File) -> str:
    data = Code(format_call("base64.b64decode", base64.b64encode(file.read()).decode()))
    return f"{name} = {format_call('File', file.name, data, file.type)}"
