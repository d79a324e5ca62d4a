"""A form as a Slack view, and a view's submission as field values, without network access."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from hellig.chat import Field, FieldValue, Form, FormLimits, translate
from hellig.chat.markdown import units
from hellig_slack.api import Json
from hellig_slack.parse import parse_file
from hellig_slack.payloads import MAX_LABEL_UNITS, MAX_OPTION_COUNT, build_label

CALLBACK_ID = "hellig_form"
FORM_LIMITS = FormLimits(field_count=100, choice_count=MAX_OPTION_COUNT)

_MAX_TITLE_UNITS, _MAX_TEXT_UNITS, _MAX_INPUT_UNITS = 24, 2000, 3000
_MAX_FILE_COUNT = 10
_MAX_INLINE_OPTION_COUNT = 4  # Past this, a menu takes less room than radio buttons.
# By field type: the element, its key for an initial value, and the values that it can start with.
_TYPED_ELEMENTS = {
    "int": ("number_input", "initial_value", r"-?[0-9]+"),
    "float": ("number_input", "initial_value", r"-?[0-9]+(\.[0-9]+)?"),
    "decimal": ("number_input", "initial_value", r"-?[0-9]+(\.[0-9]+)?"),
    "email": ("email_text_input", "initial_value", r"\S+@\S+"),
    "date": ("datepicker", "initial_date", r"[0-9]{4}-[0-9]{2}-[0-9]{2}"),
    "time": ("timepicker", "initial_time", r"[0-9]{2}:[0-9]{2}"),
}


class ViewState(NamedTuple):
    """A view's `private_metadata`. A submission does not say where its button was."""

    chat: str = ""
    thread: str = ""
    token: str = ""

    @classmethod
    def parse(cls, metadata: str) -> Self:
        return cls(*metadata.split(" ", 2))

    def __str__(self) -> str:
        return " ".join(self)


def is_submission(payload: Json) -> bool:
    is_ours = (payload.get("view") or {}).get("callback_id") == CALLBACK_ID
    return is_ours and payload.get("type") == "view_submission"


def build_view(form: Form, chat: str, thread: str) -> Json:
    return {
        "type": "modal",
        "callback_id": CALLBACK_ID,
        "private_metadata": str(ViewState(chat, thread, form.token)),
        "title": build_label(form.title, _MAX_TITLE_UNITS),
        "submit": build_label(translate("Submit"), _MAX_TITLE_UNITS),
        "blocks": [_build_input(field, form.values[field.name]) for field in form.fields],
    }


def _build_input(field: Field, value: FieldValue) -> Json:
    block = {
        "type": "input",
        "block_id": field.name,
        "label": build_label(field.label, _MAX_TEXT_UNITS),
        "optional": not field.is_required,
        "element": _build_element(field, value) | {"action_id": "value"},
    }
    if field.description:
        block["hint"] = build_label(field.description, _MAX_TEXT_UNITS)
    return block


def _build_element(field: Field, value: FieldValue) -> Json:
    if field.choices:
        return _build_menu(field, value)
    if field.type == "file":
        return {"type": "file_input", "max_files": _MAX_FILE_COUNT if field.is_list else 1}
    if field.type in _TYPED_ELEMENTS and not field.is_list:
        kind, key, pattern = _TYPED_ELEMENTS[field.type]
        text = value.text
        if field.type == "time" and text.count(":") == 2:
            text = text.removesuffix(":00")
        if not text or re.fullmatch(pattern, text):  # Otherwise the element would lose it.
            element: Json = {"type": kind} | ({key: text} if text else {})
            if kind == "number_input":
                element["is_decimal_allowed"] = field.type != "int"
            return element
    element = {"type": "plain_text_input", "multiline": field.is_multiline or field.is_list}
    if 0 < units(value.text) <= _MAX_INPUT_UNITS:
        element["initial_value"] = value.text
    return element


def _build_menu(field: Field, value: FieldValue) -> Json:
    options = [
        {"text": build_label(label, MAX_LABEL_UNITS), "value": str(index)}
        for index, label in enumerate(field.choices)
    ]
    initial = [option for option in options if option["value"] in value.selected]
    if field.is_list:
        element: Json = {"type": "multi_static_select", "options": options}
        return element | ({"initial_options": initial} if initial else {})
    # Radio buttons cannot be cleared.
    is_inline = field.is_required and len(options) <= _MAX_INLINE_OPTION_COUNT
    element = {"type": "radio_buttons" if is_inline else "static_select", "options": options}
    return element | ({"initial_option": initial[0]} if initial else {})


def parse_values(view: Json) -> dict[str, FieldValue]:
    blocks = (view.get("state") or {}).get("values") or {}
    return {name: _parse_element(block.get("value") or {}) for name, block in blocks.items()}


def _parse_element(state: Json) -> FieldValue:
    options = state.get("selected_options") or filter(None, [state.get("selected_option")])
    text = state.get("value") or state.get("selected_date") or state.get("selected_time") or ""
    return FieldValue(
        str(text),
        tuple(str(option.get("value")) for option in options),
        tuple(map(parse_file, state.get("files") or ())),
        is_normalized=state.get("type") == "number_input",
    )


def build_errors_response(errors: Mapping[str, str]) -> Json:
    """Return the acknowledgement that keeps a modal open, with a message under each field."""
    messages = {name: build_label(text, _MAX_TEXT_UNITS)["text"] for name, text in errors.items()}
    return {"response_action": "errors", "errors": messages}
