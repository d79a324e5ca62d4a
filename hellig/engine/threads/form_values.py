"""Parses and validates what a person has entered in a form."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

import msgspec

from hellig.answers import BadAnswer, find_own_choice, read_field, read_normalized_number
from hellig.chat import FieldValue
from hellig.engine import limits
from hellig.engine.app import App
from hellig.fields import WHOLE_FORM, Field, FormSchema, FormValidationError
from hellig.forms import FormDefinitionError, describe_form, get_class_path, is_form_class
from hellig.locales import current_locale, define_message, translate
from hellig.locales.translation import attach_locale
from hellig.questions import Question
from hellig.state.threads import FormDraft, FormState, Wait
from hellig.text import as_text
from hellig.values import File

REQUIRED = define_message("This field is required.")
NOT_OFFERED = define_message("That is not one of the choices.")

MAX_TEXT_LENGTH = 20_000
_MAX_FILE_COUNT = 10
_SINGLE_FIELD = "answer"
_USE_DEFAULT = sentinel("_USE_DEFAULT")


class _NotDownloaded(BaseException):
    """A validator read a file. Not an Exception, which the validator might catch."""


def create_form_state(question: Question, prompt: str) -> FormState | None:
    """A private question and a multi-select are forms with one field and no class."""
    if schema := question.form:
        state = FormState(list(schema.fields), schema.title, schema.class_path)
        if rejected := question.rejected:
            values = msgspec.convert(rejected.typed, dict[str, FieldValue])
            draft = state.drafts[rejected.person] = FormDraft(values)
            set_errors(state, draft, rejected.errors)
            state.first_index = draft.pending[0]
        return state
    if not (question.is_private or question.is_multiple):
        return None
    field = Field(
        name=_SINGLE_FIELD,
        label=" ".join(prompt.split())[:200] or translate("Answer"),
        type=str(question.type),
        choices=tuple(map(str, question.choices)),
        is_list=question.is_multiple,
        has_own_choices=question.has_own_choices,
    )
    return FormState(
        [field], translate("Private answer") if question.is_private else translate("Answer")
    )


def get_draft(state: FormState, person: str) -> FormDraft:
    if person not in state.drafts:
        indexes = range(len(state.fields))
        pending = [state.first_index, *(index for index in indexes if index != state.first_index)]
        state.drafts[person] = FormDraft(pending=pending)
    return state.drafts[person]


def set_errors(state: FormState, draft: FormDraft, errors: dict[str, str]) -> None:
    """Make the invalid fields pending, or the last one if the form as a whole is invalid."""
    invalid = [index for index, field in enumerate(state.fields) if field.name in errors]
    draft.errors, draft.pending = errors, invalid or [len(state.fields) - 1]


def get_default_value(field: Field) -> FieldValue:
    if field.choices:
        return FieldValue(selected=tuple(str(field.choices.index(x)) for x in field.default))
    return FieldValue("\n".join(field.default))


def is_offered(field: Field, selected: tuple[str, ...]) -> bool:
    indexes = set(map(str, range(len(field.choices)))) if selected else set()
    return indexes.issuperset(selected) and (field.is_list or len(selected) <= 1)


def parse_value(field: Field, value: FieldValue) -> Any:
    """Return the value of a field, with files as attachment builtins, or raise `BadAnswer`."""
    if value.files and field.type == "file":
        return _parse_files(field, value)
    if value.selected:
        if not is_offered(field, value.selected):
            raise BadAnswer(translate(NOT_OFFERED))
        labels = [field.choices[index] for index in sorted(set(map(int, value.selected)))]
        item_field = dataclasses.replace(field, is_list=False)
        items = [read_field(item_field, label) for label in labels]
        return items if field.is_list else items[0]
    if not value.text.strip() or field.type == "file":
        return _parse_empty(field)
    if len(value.text) > MAX_TEXT_LENGTH:
        raise BadAnswer(translate("That answer is too long. Please shorten it."))
    try:
        if value.is_normalized:
            return read_normalized_number(field, value.text)
        is_typed = value.locale and value.text != "\n".join(field.default)
        return read_field(field, attach_locale(value.text, value.locale if is_typed else ""))
    except BadAnswer:
        if value.text == "\n".join(field.default):  # A default of 1.234 is not ambiguous.
            return _USE_DEFAULT
        raise


def _parse_files(field: Field, value: FieldValue) -> Any:
    if not field.is_list and len(value.files) > 1:
        raise BadAnswer(translate("Please attach one file."))
    if len(value.files) > _MAX_FILE_COUNT:
        raise BadAnswer(translate("Please attach at most {count} files.", count=_MAX_FILE_COUNT))
    if any(file.size > limits.FILE_BYTES for file in value.files):
        raise BadAnswer(translate("That file is over 20 MB. Please send a smaller one."))
    return msgspec.to_builtins(list(value.files) if field.is_list else value.files[0])


def _parse_empty(field: Field) -> Any:
    if field.is_required:
        raise BadAnswer(
            translate("Please choose at least one.")
            if field.choices and field.is_list
            else translate(REQUIRED)
        )
    if field.is_nullable:
        return None
    if field.default and field.is_list:  # The person cleared a default that was shown.
        return []
    return "" if field.default and not (field.type or field.choices) else _USE_DEFAULT


def _parse_draft(state: FormState, draft: FormDraft) -> tuple[dict[str, Any], dict[str, str]]:
    values, errors = {}, {}
    for field in state.fields:
        if field.name in draft.values:
            try:
                if (value := parse_value(field, draft.values[field.name])) is not _USE_DEFAULT:
                    values[field.name] = value
            except BadAnswer as error:
                errors[field.name] = str(error.hint)
    return values, errors


def find_errors(app: App, wait: Wait, draft: FormDraft, names: Collection[str]) -> dict[str, str]:
    """Validate the fields `names`. `WHOLE_FORM` among them selects the checks across fields."""
    assert wait.form
    values, errors = _parse_draft(wait.form, draft)
    if schema := _find_schema(app, wait):
        for field in wait.form.fields:
            if field.type == "file" and (files := values.get(field.name)):
                values[field.name] = _create_file_stubs(files)
        try:
            schema.create_instance(values)
        except FormValidationError as error:
            if errors:  # A default stood in for an unparsed value.
                error.errors.pop(WHOLE_FORM, None)
            errors = error.errors | errors
        except Exception, _NotDownloaded:
            pass  # The run validates the complete form again, with its files, and reports this.
    ordered = (*(field.name for field in wait.form.fields), WHOLE_FORM)
    return {name: errors[name] for name in ordered if name in errors and name in names}


def _create_file_stubs(described: Any) -> Any:
    def refuse_read() -> NoReturn:
        raise _NotDownloaded

    if isinstance(described, list):
        return list(map(_create_file_stubs, described))
    return File.stored("", described["name"], described["type"], described["size"], refuse_read)


def _find_schema(app: App, wait: Wait) -> FormSchema | None:
    """Find the class without replaying the run. One that a function defines may be unknown."""
    assert wait.form
    if (schema := app.form_schemas.get(wait.id)) or not (path := wait.form.class_path):
        return schema
    module, _, name = path.partition(":")
    cls: object = next((c for c in app.runtime.classes.values() if get_class_path(c) == path), None)
    with contextlib.suppress(AttributeError, KeyError, FormDefinitionError):
        cls = cls or functools.reduce(getattr, name.split("."), sys.modules[module])
        if is_form_class(cls):
            schema = describe_form(cls)
            shapes = (
                [(field.name, field.type, field.choices, field.is_list) for field in fields]
                for fields in (schema.fields, wait.form.fields)
            )
            if next(shapes) == next(shapes):  # Otherwise a redeploy changed the class.
                app.form_schemas[wait.id] = schema
    return app.form_schemas.get(wait.id)


def build_answer(state: FormState, draft: FormDraft) -> Any:
    """Return the result of the step. That of a class's form includes what was typed."""
    values = _parse_draft(state, draft)[0]
    if not state.class_path:
        return values[_SINGLE_FIELD]
    return {"values": values, "typed": msgspec.to_builtins(draft.values)}


def create_typed_value(field: Field, text: str) -> FieldValue:
    """Return a value that reads the same later, whatever the current locale is then."""
    choice = find_own_choice(field.choices, text) if field.has_own_choices else None
    return FieldValue(choice or text, locale=current_locale.get().conventions)


def list_labels(field: Field) -> tuple[str, ...]:
    return tuple(map(translate, field.choices)) if field.has_own_choices else field.choices


def format_value(field: Field, value: FieldValue) -> str:
    labels = [list_labels(field)[index] for index in sorted(set(map(int, value.selected)))]
    return ", ".join([*labels, *(file.name for file in value.files)]) or value.text


def format_draft(state: FormState, draft: FormDraft) -> str:
    """Return a complete form as the history and the audit trail show it."""
    if not state.class_path:
        return ", ".join(iterate_texts(state, draft))
    texts = (
        (field, format_value(field, draft.values.get(field.name, FieldValue())))
        for field in state.fields
    )
    return "\n".join(f"{field.label}: {text}" for field, text in texts if text)


def iterate_texts(state: FormState, draft: FormDraft) -> Iterator[str]:
    """Yield the text of each parsed value, and of each element of a list."""
    for value in _parse_draft(state, draft)[0].values():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                yield item["name"] if isinstance(item, dict) else as_text(item)
