"""One thread of a Python flow: posts, questions, approvals and messages."""

import dataclasses
import datetime
import enum
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from decimal import Decimal
from string.templatelib import Template
from typing import Any, Literal, TypedDict, Unpack, overload

from hellig.actions import Request, compute_digest
from hellig.conversion import ConversionError, Converter
from hellig.errors import ApprovalDenied
from hellig.fields import RejectedForm
from hellig.flows.host import FlowHost, StepResult, require_await
from hellig.form_results import create_result, iterate_attachments
from hellig.forms import BOOLEAN_CHOICES, FormDefinitionError, describe_form, is_form_class
from hellig.locales import translate
from hellig.questions import (
    ANYONE,
    APPROVE,
    DENY,
    NAMED_PEOPLE,
    STARTER,
    Duration,
    Question,
    is_person_id,
    labels,
    seconds,
)
from hellig.text import Text, as_text, format_content, get_static_text
from hellig.values import Approval, File, Person

type Content = str | Template | File
"""A `str` shows as it is. A t-string is Markdown whose inserted values show as they are."""

type People = str | Person | Iterable[str | Person]
"""A role, a person or their id, or several people."""

_QUESTION_TYPES: dict[Any, str] = {
    Text: "",
    str: "",
    int: "int",
    float: "float",
    datetime.date: "date",
    File: "file",
    "email": "email",
}
_CONVERTED_TYPES = (Decimal, datetime.datetime, datetime.time, datetime.timedelta)
_NO_DEFAULT = sentinel("_NO_DEFAULT")
# Compared by identity: an `only_to` that is None or empty by mistake must not post publicly.
_EVERYONE = Person("")


class AskOptions(TypedDict, total=False):
    by: People | None
    timeout: Duration | None
    remind: Duration | None
    id: str
    private: bool


@dataclasses.dataclass(frozen=True, slots=True)
class ReceivedMessage:
    sender: Person
    text: str
    files: list[File]


class Post:
    """What `say` returns."""

    def __init__(self, host: FlowHost, chat: str, id: str, key: str, only_to: str) -> None:
        self._host, self._chat, self._id, self._key = host, chat, id, key
        self._only_to = only_to

    async def edit_text(self, text: str | Template) -> None:
        """Replace the post's text. Quick edits coalesce, and the last always shows."""
        self._key = self._host.edit_post(
            format_content(text), self._chat, self._id, self._key, self._only_to
        )


class Conversation:
    """A chat or DM in which all of this object's posts share one thread."""

    def __init__(self, host: FlowHost, chat: str) -> None:
        self._host, self._chat = host, chat

    async def say(
        self, text: Content, *, id: str | None = None, only_to: str | Person = _EVERYONE
    ) -> Post:
        """Post `text`. After a redeploy, `id` finds the post again; it defaults to the text.

        With `only_to`, the post is ephemeral where the platform allows, and otherwise a DM.
        """
        person = only_to.id if isinstance(only_to, Person) else only_to
        if only_to is not _EVERYONE and not (isinstance(person, str) and is_person_id(person)):
            raise self._host.create_error(
                f"only_to={person!r} is not a person. Pass a Person, or an id such as slack:U123."
            )
        id = get_static_text(text) if id is None else id
        key = self._host.post_text(format_content(text), self._chat, id, person)
        return Post(self._host, self._chat, id, key, person)

    @overload
    async def ask[T](
        self,
        prompt: Content,
        *,
        choices: Iterable[T],
        multiple: Literal[True],
        **options: Unpack[AskOptions],
    ) -> list[T]: ...
    @overload
    async def ask[T, D](
        self,
        prompt: Content,
        *,
        choices: Iterable[T],
        multiple: Literal[True],
        default: D,
        **options: Unpack[AskOptions],
    ) -> list[T] | D: ...
    @overload
    async def ask[T: enum.Enum](
        self,
        prompt: Content,
        *,
        type: type[T],
        multiple: Literal[True],
        default: list[T] = ...,
        **options: Unpack[AskOptions],
    ) -> list[T]: ...
    @overload
    async def ask[T](
        self, prompt: Content, *, choices: Iterable[T], **options: Unpack[AskOptions]
    ) -> T: ...
    @overload
    async def ask[T, D](
        self, prompt: Content, *, choices: Iterable[T], default: D, **options: Unpack[AskOptions]
    ) -> T | D: ...
    @overload
    async def ask[T](
        self, prompt: Content, *, type: type[T], **options: Unpack[AskOptions]
    ) -> T: ...
    @overload
    async def ask[T, D](
        self, prompt: Content, *, type: type[T], default: D, **options: Unpack[AskOptions]
    ) -> T | D: ...
    @overload
    async def ask(
        self, prompt: Content, *, type: Literal["email"] = ..., **options: Unpack[AskOptions]
    ) -> str: ...
    @overload
    async def ask[D](
        self,
        prompt: Content,
        *,
        type: Literal["email"] = ...,
        default: D,
        **options: Unpack[AskOptions],
    ) -> str | D: ...
    @overload
    async def ask[T](
        self,
        prompt: Content,
        *,
        type: type[T],
        choices: Iterable[object],
        default: T = ...,
        **options: Unpack[AskOptions],
    ) -> T: ...
    @require_await
    async def ask(
        self,
        prompt: Content,
        *,
        type: Any = str,
        choices: Iterable[Any] | None = None,
        multiple: bool = False,
        default: Any = _NO_DEFAULT,
        **options: Unpack[AskOptions],
    ) -> Any:
        """Return the answer. At the timeout return `default`, or else raise `TimeoutError`."""
        if options and (unknown := options.keys() - AskOptions.__optional_keys__):
            raise self._host.create_error(f"ask() has no option {min(unknown)}. Remove it.")
        values = None if type is str and choices is None else self._map_choices(type, choices)
        question = self._create_question(prompt, options, "by" in options)
        if values is not None:
            question.choices, question.is_multiple = labels(values), multiple
            question.has_own_choices = type is bool and choices is None
        id = options.get("id") or get_static_text(prompt)
        if multiple and values is None:
            raise self._host.create_error("multiple=True needs choices=, or an Enum as type=.")
        if values is None and type is not str and is_form_class(type):
            return await self._ask_form(question, type, id, default)
        if type in _QUESTION_TYPES:
            question.type = _QUESTION_TYPES[type]
        elif question.is_private and values is None and type in _CONVERTED_TYPES:
            question.type = type.__name__.lower()  # So that a hint stays out of the thread.
        elif values is None and type not in _CONVERTED_TYPES:
            raise self._host.create_error(
                f"ask() cannot read type={getattr(type, '__name__', type)}. Use str, int, float, "
                'Decimal, bool, date, time, datetime, timedelta, an Enum, File, "email", '
                "a dataclass or a Pydantic model."
            )
        if default is not _NO_DEFAULT:
            named = (label for label, value in (values or {}).items() if value == default)
            question.default = next(named, "(default)")
        type_name = getattr(type, "__name__", type)
        while True:
            step = await self._request_answer(
                question, id, f"list[{type_name}]" if multiple else type_name
            )
            if not step.person_ids:
                return default
            answer = step.value
            if multiple:
                return answer if question.type or not values else [values[x] for x in answer]
            if type is File:
                if file := await self._host.download_file(answer, step.person_ids[0]):
                    return file
                await self.say(translate("I could not fetch that file. Please send it again."))
                continue
            if isinstance(answer, str) and type not in _CONVERTED_TYPES and type is not Text:
                answer = str(answer)  # Only a conversion needs the locale that it was typed in.
            if values is not None and not question.type:
                answer = values[answer]
            if type not in _CONVERTED_TYPES:
                return answer
            try:
                return Converter(type).convert(answer)
            except ConversionError as error:
                await self.say(f"{error}.")

    async def _ask_form(self, question: Question, cls: type, id: str, default: Any) -> Any:
        try:
            schema = question.form = describe_form(cls)
        except FormDefinitionError as error:
            raise self._host.create_error(str(error)) from None
        question.is_private |= schema.has_secrets
        question.default = None if default is _NO_DEFAULT else "(default)"
        for attempt in itertools.count():
            step = await self._request_answer(question, id, f"{cls.__name__} {attempt}")
            if not step.person_ids:
                break
            answer, person = step.value, step.person_ids[0]
            attachments = iterate_attachments(schema, answer)
            files = [await self._host.download_file(item, person) for item in attachments]
            if not isinstance(result := create_result(schema, answer, files, person), RejectedForm):
                return result
            question = dataclasses.replace(question, rejected=result)
        return default

    def _map_choices(self, type: Any, choices: Iterable[Any] | None) -> dict[str, Any] | None:
        """Return each choice by its label."""
        if isinstance(choices, str):
            raise self._host.create_error('choices= is one string. Pass a list: ["Yes", "No"].')
        if choices is None and type is bool:
            return dict(BOOLEAN_CHOICES)
        if choices is None and isinstance(type, enum.EnumType):
            choices = list(type)
        if isinstance(choices, set | frozenset):  # Their order differs between processes.
            choices = sorted(choices, key=as_text)
        if choices is None:
            return None
        values: dict[str, Any] = {}
        for choice in choices:
            if values.setdefault(label := as_text(choice), choice) != choice:
                raise self._host.create_error("Two choices show the same text. Make them differ.")
            if not label.strip():
                del values[label]
        return values

    def _create_question(
        self, prompt: Content, options: AskOptions, needs_people: bool
    ) -> Question:
        question = Question(format_content(prompt))
        if not options:
            return question
        by, question.is_private = options.get("by"), bool(options.get("private"))
        try:
            question.timeout = seconds(options.get("timeout"))
            question.remind = seconds(options.get("remind"))
        except ValueError as error:
            raise self._host.create_error(str(error)) from None
        if isinstance(by, str) and (by in self._host.role_names or by in (STARTER, ANYONE)):
            question.by = str(by)
        elif needs_people:
            people = [by] if isinstance(by, str | Person) else list(by or ())
            ids = [who.id if isinstance(who, Person) else str(who) for who in people if who]
            if unknown := [id for id in ids if ":" not in id]:
                raise self._host.create_error(
                    f"by={unknown[0]!r} is neither a role nor a person id such as slack:U123. "
                    f"The roles are: {', '.join(self._host.role_names) or 'none'}."
                )
            question.by, question.people = NAMED_PEOPLE, tuple(dict.fromkeys(ids))
        return question

    def _request_answer(self, question: Question, id: str, type_name: str) -> Awaitable[StepResult]:
        identity = [self._chat, type_name, id]
        if question.by:  # Whoever is asked by name or by role agreed to this very text.
            identity[2:] = question.prompt, question.by, *question.people, str(question.quorum)
        digest = compute_digest("\0".join(identity))
        request = Request("ask", question.by, digest, question.prompt, self._chat, question)
        return self._host.request_step(request)

    def request_approval(
        self,
        prompt: Content,
        *,
        by: People | None,
        quorum: int = 1,
        timeout: Duration | None = None,
        remind: Duration | None = None,
    ) -> Coroutine[Any, Any, Approval]:
        """Return once `quorum` people approve, or raise `ApprovalDenied` at the first denial."""
        if type(quorum) is not int or quorum < 1:
            raise self._host.create_error(f"quorum={quorum!r} is invalid. Pass 1 or more.")
        if by == STARTER and quorum > 1:
            raise self._host.create_error(
                f'by="starter" is one person, so quorum={quorum} is too many.'
            )
        if by == ANYONE:
            raise self._host.create_error('An approval cannot be by="anyone". Name a role.')
        options = AskOptions(by=by, timeout=timeout, remind=remind)
        question = self._create_question(prompt, options, needs_people=True)
        question.choices, question.has_own_choices, question.quorum = (APPROVE, DENY), True, quorum
        return self._await_approval(question, self._host.expect_await())

    async def _await_approval(
        self, question: Question, on_awaited: Callable[[], None] | None = None, notice: str = ""
    ) -> Approval:
        if on_awaited:
            on_awaited()
        step = await self._request_answer(question, "", "approval")
        people = step.people
        if step.value != APPROVE:
            notice = notice or translate("Denied by {name}.", name=people[-1])
            raise ApprovalDenied(notice, people[-1])
        return Approval(people)

    async def receive_message(self, *, timeout: Duration | None = None) -> ReceivedMessage:
        """Return the thread's next message that answered nothing, or raise `TimeoutError`."""
        request = Request("message", "", compute_digest(self._chat), chat=self._chat)
        request.deadline = self._get_deadline(timeout)
        step = await self._host.request_step(request)
        (text, attachments), (sender,) = step.value, step.people
        files = [await self._host.download_file(item, sender.id) for item in attachments]
        if None in files:
            await self.say(
                translate("I could not fetch a file of that message. Please send it again.")
            )
        return ReceivedMessage(sender, text, [file for file in files if file])

    def _get_deadline(self, timeout: Duration | None) -> float | None:
        if timeout == 0 or (
            isinstance(timeout, datetime.timedelta) and timeout.total_seconds() <= 0
        ):
            return self._host.time()  # As when it is computed from a deadline that has passed.
        try:
            duration = seconds(timeout)
        except ValueError as error:
            raise self._host.create_error(str(error)) from None
        return None if duration is None else self._host.time() + duration
