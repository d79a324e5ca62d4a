"""Modals on the loopback Slack: what `views.open` refuses, and what a submission holds."""

import re

from tests.fakes.modals import Control, Modal, to_list
from tests.fakes.reading import units
from tests.fakes.slack_rules import require

# Element type: its other keys, and the pattern of its initial value.
ELEMENTS = {
    "plain_text_input": ("initial_value multiline", r"(?s).{1,3000}"),
    "number_input": ("initial_value is_decimal_allowed", r"-?\d+(\.\d+)?"),
    "email_text_input": ("initial_value", r"\S+@\S+"),
    "datepicker": ("initial_date", r"\d{4}-\d\d-\d\d"),
    "timepicker": ("initial_time", r"\d\d:\d\d"),
    "static_select": ("options initial_option", ""),
    "radio_buttons": ("options initial_option", ""),
    "multi_static_select": ("options initial_options", ""),
    "file_input": ("max_files", ""),
}


def _read_text(text, max_units):
    is_valid = text["type"] == "plain_text" and 0 < units(text["text"]) <= max_units
    require(is_valid, "invalid_arguments")
    return text["text"]


def read_view(person, view):
    blocks = view["blocks"]
    require(view["type"] == "modal" and 0 < len(blocks) <= 100, "invalid_arguments")
    require(len({block["block_id"] for block in blocks}) == len(blocks), "invalid_arguments")
    require(len(view.get("private_metadata", "")) <= 3000, "invalid_arguments")
    require("submit" in view and _read_text(view["submit"], 24), "invalid_arguments")
    controls = {_read_text(block["label"], 2000): _read_input(block) for block in blocks}
    return Modal(person, _read_text(view["title"], 24), controls, view)


def _read_input(block):
    element, kind = block["element"], block["element"]["type"]
    require(block["type"] == "input" and len(block["block_id"]) <= 255, "invalid_arguments")
    require(kind in ELEMENTS, "invalid_arguments")
    keys, pattern = ELEMENTS[kind]
    require(set(element) <= {"type", "action_id", *keys.split()}, "invalid_arguments")
    require(kind != "number_input" or "is_decimal_allowed" in element, "invalid_arguments")
    require(1 <= element.get("max_files", 1) <= 10, "invalid_arguments")
    hint = _read_text(block["hint"], 2000) if "hint" in block else ""
    control = Control(block["block_id"], kind, not block.get("optional"), "", hint=hint)
    if pattern and (initial := element.get(keys.split()[0])) is not None:
        require(re.fullmatch(pattern, initial), "invalid_arguments")
        control.value = initial
    if "options" in keys:
        options = element["options"]
        require(0 < len(options) <= (10 if kind == "radio_buttons" else 100), "invalid_arguments")
        control.options = {_read_text(option["text"], 75): option["value"] for option in options}
        initial = to_list(element.get(keys.split()[1]))
        require(element.get("initial_options") != [], "invalid_arguments")
        require(all(option in options for option in initial), "invalid_arguments")
        control.value = [option["text"]["text"] for option in initial]
    return control


def build_state(slack, modal):
    """Return `view.state.values`. A label that is not offered is sent as the option's value."""
    values = {}
    for control, block in zip(modal.controls.values(), modal.raw["blocks"], strict=True):
        state, items = {"type": control.kind}, to_list(control.value)
        options = [{"value": control.options.get(x, x)} for x in items if control.options]
        if control.kind == "multi_static_select":
            state["selected_options"] = options
        elif control.options:
            state["selected_option"] = next(iter(options), None)
        elif control.kind == "file_input":
            state["files"] = [slack.host(*file) for file in items]
        else:
            key = {"datepicker": "selected_date", "timepicker": "selected_time"}
            state[key.get(control.kind, "value")] = control.value or None
        values[control.id] = {block["element"]["action_id"]: state}
    return values


def apply_response(slack, modal, response):
    """Close the modal, unless the acknowledgement carries errors."""
    labels = {control.id: label for label, control in modal.controls.items()}
    errors = response["errors"] if response.get("response_action") == "errors" else {}
    if not errors.keys() <= labels.keys():
        slack.violations.append("an error names no block of the view")
    modal.errors = {labels.get(id, id): message for id, message in errors.items()}
    modal.is_open = bool(errors)
