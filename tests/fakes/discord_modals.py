"""Modals on the loopback Discord: what callback type 9 refuses, and what a submission holds."""

from tests.fakes.modals import Control, Modal, to_list
from tests.fakes.reading import units

KINDS = {3: "string_select", 4: "text_input", 19: "file_upload"}


def read_modal(person, data, require):
    labels = data["components"]
    require(1 <= len(labels) <= 5, "a modal without 1 to 5 components")
    require(1 <= units(data["title"]) <= 45, "a modal title not 1 to 45")
    require(1 <= len(data["custom_id"]) <= 100, "a custom_id not 1 to 100")
    ids = {label["component"]["custom_id"] for label in labels}
    require(len(ids) == len(labels), "a duplicated custom_id")
    controls = {label["label"]: _read_label(label, require) for label in labels}
    return Modal(person, data["title"], controls, data)


def _read_label(label, require):
    component, hint = label["component"], label.get("description", "")
    require(label["type"] == 18 and component["type"] in KINDS, "a component that no modal takes")
    require(1 <= units(label["label"]) <= 45, "a label not 1 to 45")
    require(units(hint) <= 100, "a description over 100")
    require(1 <= len(component["custom_id"]) <= 100, "a custom_id not 1 to 100")
    kind, is_required = KINDS[component["type"]], component.get("required", True)
    control = Control(component["custom_id"], kind, is_required, "", hint=hint)
    min_count, max_count = component.get("min_values", 1), component.get("max_values", 1)
    require(min_count or not is_required, "min_values of 0 in a required component")
    if kind == "text_input":
        control.value = component.get("value", "")
        require(component["style"] in (1, 2) and "label" not in component, "a bad text input")
        require(
            "value" not in component or 1 <= units(control.value) <= 4000, "value not 1 to 4000"
        )
    elif kind == "file_upload":
        require(1 <= max_count <= 10, "max_values not 1 to 10")
    else:
        options = component["options"]
        require(1 <= max_count <= len(options) <= 25, "options not 1 to 25, or under max_values")
        require(all(1 <= units(o["label"]) <= 100 for o in options), "an option not 1 to 100")
        control.options = {option["label"]: option["value"] for option in options}
        control.value = [option["label"] for option in options if option.get("default")]
        require(len(control.value) <= max_count, "more default options than max_values")
    return control


def build_data(modal, attach_file):
    """Return a submission's `data`. A label that is not offered is sent as the option's value."""
    components, attachments = [], {}
    for control in modal.controls.values():
        state = {"type": {v: k for k, v in KINDS.items()}[control.kind], "custom_id": control.id}
        if control.kind == "text_input":
            state["value"] = control.value
        elif control.kind == "file_upload":
            files = [attach_file(*file) for file in to_list(control.value)]
            attachments |= {file["id"]: file | {"ephemeral": True} for file in files}
            state["values"] = [file["id"] for file in files]
        else:
            state["values"] = [control.options.get(x, x) for x in to_list(control.value)]
        components.append({"type": 18, "component": state})
    resolved = {"resolved": {"attachments": attachments}} if attachments else {}
    return {"custom_id": modal.raw["custom_id"], "components": components, **resolved}
