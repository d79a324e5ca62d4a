"""The text and the buttons that ask for one field of a form in a chat.

A button's token is the wait's id, a colon, the field's index, a period and an action.
"""

from hellig.chat import Button, FieldValue
from hellig.engine.threads.form_values import format_value, get_default_value, list_labels
from hellig.fields import WHOLE_FORM, Field
from hellig.locales import translate
from hellig.questions import with_choices
from hellig.state.threads import FormDraft, FormState, Wait
from hellig.text import join, literal

BACK, SKIP, DONE = "back", "skip", "done"

_CONTROL_COUNT = 5  # Two buttons for paging, and one for each action.
_MAX_SHOWN_LENGTH = 200
_VISIBLE_LABEL_LENGTH = 68


def create_open_button(wait: Wait, page: int = 0, label: str = "") -> Button:
    return Button(label or translate("Open form"), f"{wait.id}:f{page}")


def get_first_draft(state: FormState) -> FormDraft:
    """Return the draft that the question's first post shows."""
    return next(iter(state.drafts.values()), None) or FormDraft(pending=[state.first_index])


def get_current_value(field: Field, draft: FormDraft) -> FieldValue:
    return draft.values.get(field.name) or get_default_value(field)


def can_skip(field: Field, draft: FormDraft) -> bool:
    """Skipping keeps the current value, so a field that was answered before can be skipped too."""
    return not field.is_required or field.name in draft.values


def _has_choice_buttons(wait: Wait, field: Field) -> bool:
    labels = {label[:_VISIBLE_LABEL_LENGTH] for label in field.choices}
    return wait.page_size > _CONTROL_COUNT and 0 < len(labels) == len(field.choices)


def format_field_prompt(wait: Wait, draft: FormDraft) -> str:
    """Return the lines that ask for the draft's current field. They may be empty."""
    assert wait.form
    state, index, lines = wait.form, draft.pending[0], list[str]()
    field = state.fields[index]
    if state.class_path:
        if error := draft.errors.get(WHOLE_FORM):
            lines.append(literal(error))
        lines.append(join(["**", literal(field.label), f"** ({index + 1}/{len(state.fields)})"]))
        lines += map(literal, filter(None, [field.description, draft.errors.get(field.name)]))
        current = "" if state.is_private else format_value(field, get_current_value(field, draft))
        if current:
            lines.append(translate("Current value: {value}", value=current[:_MAX_SHOWN_LENGTH]))
    if field.type == "file":
        lines.append(
            translate("Attach one or more files.") if field.is_list else translate("Attach a file.")
        )
    elif field.is_list and not field.choices:
        lines.append(translate("Write one item on each line."))
    elif field.is_list and _has_choice_buttons(wait, field):
        lines.append(translate("Choose one or more, then press Done."))
    elif field.is_list:
        lines.append(translate("Choose one or more, separated by commas."))
    if state.class_path and wait.page_size < 2:
        if index:
            lines.append(translate("Send `back` for the previous field."))
        if can_skip(field, draft):
            lines.append(translate("Send `skip` to leave this field as it is."))
    text = join(lines, "\n")
    is_listed = field.choices and not _has_choice_buttons(wait, field)
    return with_choices(text, list_labels(field)) if is_listed else text


def create_field_buttons(wait: Wait, draft: FormDraft, page: int = 0) -> list[Button]:
    assert wait.form
    index = draft.pending[0]
    field, prefix = wait.form.fields[index], f"{wait.id}:{index}."
    if wait.page_size < 2:
        return []
    buttons = []
    if _has_choice_buttons(wait, field):
        selected = get_selection(field, draft) if field.is_list else ()
        size = wait.page_size - _CONTROL_COUNT
        for number, label in list(enumerate(list_labels(field)))[page * size : (page + 1) * size]:
            is_marked = str(number) in selected
            buttons.append(Button(f"✓ {label}" if is_marked else label, f"{prefix}{number}"))
        if page:
            buttons.append(Button(translate("« Previous"), f"{prefix}p{page - 1}"))
        if (page + 1) * size < len(field.choices):
            buttons.append(Button(translate("More »"), f"{prefix}p{page + 1}"))
        if field.is_list:
            buttons.append(Button(translate("Done"), prefix + DONE))
    if index:
        buttons.append(Button(translate("Back"), prefix + BACK))
    if wait.form.class_path and can_skip(field, draft):
        buttons.append(Button(translate("Skip"), prefix + SKIP))
    return buttons


def get_selection(field: Field, draft: FormDraft) -> tuple[str, ...]:
    """Return the indexes that are toggled on, but not yet confirmed."""
    if draft.toggled is None:
        return get_current_value(field, draft).selected
    return draft.toggled


def get_choice_page(wait: Wait, choice_index: int) -> int:
    return choice_index // max(wait.page_size - _CONTROL_COUNT, 1)
