"""What adapters and the engine exchange to show a form in a modal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from msgspec import Struct

from hellig.chat.events import Attachment, Button, Click
from hellig.fields import Field


class FieldValue(Struct, frozen=True, omit_defaults=True):
    """The content of one control. The engine parses and validates it."""

    text: str = ""
    selected: tuple[str, ...] = ()
    """Indexes into `Field.choices` in decimal, as the platform returned them: not to be trusted."""
    files: tuple[Attachment, ...] = ()
    is_normalized: bool = False
    """`text` comes from a number control, so a period in it is the decimal point."""
    locale: str = ""
    """The engine sets it to the locale that `text` is read by."""


class Form(Struct, frozen=True, kw_only=True):
    """One page of a form. Its texts are plain, and the adapter shortens them to fit."""

    token: str
    """At most 32 ASCII characters. It comes back as `Click.token` in `Inbox.submit_form`."""
    title: str
    fields: tuple[Field, ...]
    values: Mapping[str, FieldValue]
    """What each control starts with, by field name: a default, or what was submitted before."""


class FormResult(Struct, frozen=True, kw_only=True):
    """The response to a submission, for its sender alone. If it is empty, the modal just closes."""

    notice: str = ""
    """Plain text, which includes the errors."""
    errors: Mapping[str, str] = {}
    """Messages by field name. A modal that can stay open shows these instead of `notice`."""
    button: Button | None = None
    """To show with `notice`: it opens the next page, or this page again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FormLimits:
    field_count: int
    """Per modal; the engine pages longer forms."""
    choice_count: int
    """Per menu; the engine turns a field with more choices into a text field."""


@runtime_checkable
class SupportsForms(Protocol):
    form_limits: FormLimits

    async def open_form(self, click: Click, form: Form) -> None:
        """Open a modal with `click.trigger`. The engine awaits this inside `Inbox.click`."""
