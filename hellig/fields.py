"""The fields of a form as plain data, which is stored with its open question."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

WHOLE_FORM = ""
"""The key of a validation error that belongs to no single field."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Field:
    name: str
    label: str
    type: str = ""
    """Empty for text, "email", "file", or a key of `hellig.scalars.PARSERS`."""
    choices: tuple[str, ...] = ()
    is_list: bool = False
    has_own_choices: bool = False
    """They are the bot's, so the engine translates their labels."""
    is_multiline: bool = False
    is_required: bool = True
    is_nullable: bool = False
    default: tuple[str, ...] = ()
    """The default as it would be typed: one item, or one for each element of a list."""
    description: str = ""


class FormValidationError(ValueError):
    """`errors` has a message for each field name, or for `WHOLE_FORM`."""

    def __init__(self, errors: dict[str, str]) -> None:
        super().__init__(f"Invalid form fields: {', '.join(errors)}")  # Messages may quote values.
        self.errors = errors


@dataclass(frozen=True, slots=True)
class FormSchema:
    """A dataclass or a Pydantic model, as a form."""

    class_path: str  # "module:qualified name"
    title: str
    fields: tuple[Field, ...]
    has_secrets: bool
    create_instance: Callable[[Mapping[str, Any]], Any]
    """Takes parsed values, with choices as labels. Raises `FormValidationError`."""

    def format_errors(self, errors: Mapping[str, str]) -> str:
        return format_errors(self.fields, errors)


@dataclass(frozen=True, slots=True)
class RejectedForm:
    """A submission that is asked for again, with everything that was typed."""

    person: str
    typed: dict[str, Any]  # `FieldValue`s as builtins, by field name.
    errors: dict[str, str]


def format_errors(fields: tuple[Field, ...], errors: Mapping[str, str]) -> str:
    """Return one line for each error, after the label of its field."""
    labels = {field.name: field.label for field in fields}
    return "\n".join(
        f"{labels[name]}: {message}" if name in labels else message
        for name, message in errors.items()
    )
