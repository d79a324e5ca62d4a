"""Shows a form as the pages of a modal, and takes in their submissions."""

import dataclasses
from collections.abc import Mapping

import msgspec

from hellig.chat import FieldValue, Form, FormLimits, FormResult
from hellig.engine.threads import form_values
from hellig.engine.threads.context import ThreadContext
from hellig.engine.threads.form_prompts import create_open_button, get_current_value
from hellig.fields import WHOLE_FORM, Field, format_errors
from hellig.locales import current_locale, define_message, translate
from hellig.secrets import contains_secret
from hellig.state.records import clean_text
from hellig.state.threads import FormDraft, Wait

_CREDENTIAL_ERROR = define_message(
    "That holds one of my credentials, so I did not use or store it."
)


def _get_limits(context: ThreadContext) -> FormLimits:
    assert context.platform and context.platform.forms
    return context.platform.forms.form_limits


def _split_pages(context: ThreadContext, wait: Wait) -> list[list[Field]]:
    assert wait.form
    fields, size = wait.form.fields, _get_limits(context).field_count
    return [fields[start : start + size] for start in range(0, len(fields), size)]


def find_page(context: ThreadContext, wait: Wait, token: str) -> int | None:
    """Return the index of the page that `token` names, if the form has it."""
    if not (wait.form and wait.form.is_modal and context.platform and context.platform.forms):
        return None
    pages = range(len(_split_pages(context, wait)))
    return next((page for page in pages if create_open_button(wait, page).token == token), None)


def build_page(context: ThreadContext, wait: Wait, person: str, page: int) -> Form:
    assert wait.form
    draft, pages = wait.form.drafts.get(person) or FormDraft(), _split_pages(context, wait)
    fields, values = [], {}
    for field in pages[page]:
        value, notes = get_current_value(field, draft), [draft.errors.get(field.name, "")]
        if value.files:  # No modal can start with a file in it.
            names = form_values.format_value(field, value)
            notes.append(translate("Leave this empty to keep {names}.", names=names))
            field = dataclasses.replace(field, is_required=False)
        elif len(field.choices) > _get_limits(context).choice_count:
            value = FieldValue(form_values.format_value(field, value))
            notes.append(translate("Type a choice, such as {choice}.", choice=field.choices[0]))
            field = dataclasses.replace(field, choices=(), type="")
        description = " ".join(filter(None, [*notes, field.description]))
        labels = form_values.list_labels(field)
        fields.append(dataclasses.replace(field, description=description, choices=labels))
        values[field.name] = value
    title = f"{page + 1}/{len(pages)} {wait.form.title}" if len(pages) > 1 else wait.form.title
    token = create_open_button(wait, page).token
    return Form(token=token, title=title, fields=tuple(fields), values=values)


def apply_submission(
    context: ThreadContext, wait: Wait, person: str, page: int, values: Mapping[str, FieldValue]
) -> FormDraft | FormResult:
    """Keep one page in the person's draft. Return the draft if it is complete and valid."""
    assert wait.form
    state, pages, refused = wait.form, _split_pages(context, wait), {}
    draft = form_values.get_draft(state, person)
    for field in pages[page]:
        value, earlier = values.get(field.name, FieldValue()), draft.values.get(field.name)
        if not form_values.is_offered(field, value.selected):
            refused[field.name] = translate(form_values.NOT_OFFERED)
        elif contains_secret(value.text):
            refused[field.name] = translate(_CREDENTIAL_ERROR)
        elif value.files or not (earlier and earlier.files):
            draft.values[field.name] = _sanitize_value(field, value)
    is_complete = all(field.name in draft.values for field in state.fields) and not refused
    names = [*draft.values, WHOLE_FORM] if is_complete else list(draft.values)
    draft.errors = form_values.find_errors(context.batch.app, wait, draft, names) | refused
    if is_complete and not draft.errors:
        return draft
    for index in (page, *range(len(pages))):
        if errors := {f.name: draft.errors[f.name] for f in pages[index] if f.name in draft.errors}:
            return FormResult(
                notice=format_errors(tuple(state.fields), errors),
                errors=errors if index == page else {},
                button=create_open_button(wait, index),
            )
    for index, fields in enumerate(pages):
        if any(field.name not in draft.values for field in fields):
            notice = translate(
                "Saved. Continue with page {page} of {count}.", page=index + 1, count=len(pages)
            )
            return FormResult(
                notice=notice, button=create_open_button(wait, index, translate("Continue"))
            )
    message = draft.errors[WHOLE_FORM]
    return FormResult(
        notice=message,
        errors={pages[page][-1].name: message},
        button=create_open_button(wait, page),
    )


def _sanitize_value(field: Field, value: FieldValue) -> FieldValue:
    files = value.files if field.type == "file" else ()
    return msgspec.structs.replace(
        value,
        locale=current_locale.get().conventions,
        text=clean_text(value.text[: form_values.MAX_TEXT_LENGTH + 1]),
        files=tuple(msgspec.structs.replace(file, name=clean_text(file.name)) for file in files),
    )
