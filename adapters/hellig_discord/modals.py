"""A form as a Discord modal, and a modal's submission as field values, without network access."""

from hellig.chat import Field, FieldValue, Form, FormLimits
from hellig_discord.attachments import parse_attachment
from hellig_discord.payloads import truncate_text
from hellig_discord.rest import Json

FORM_LIMITS = FormLimits(field_count=5, choice_count=25)

STRING_SELECT, TEXT_INPUT, LABEL, FILE_UPLOAD = 3, 4, 18, 19
SHORT, PARAGRAPH = 1, 2

_MAX_LABEL_LENGTH, _MAX_DESCRIPTION_LENGTH, _MAX_INPUT_LENGTH = 45, 100, 4000
_MAX_FILE_COUNT = 10
# Discord has no control for these types.
_PLACEHOLDERS = {
    "date": "2027-03-04",
    "datetime": "2027-03-04 14:30",
    "time": "14:30",
    "timedelta": "1h 30m",
    "email": "ada@example.com",
}


def build_modal(form: Form) -> Json:
    return {
        "custom_id": form.token,
        "title": truncate_text(form.title, _MAX_LABEL_LENGTH),
        "components": [_build_label(field, form.values[field.name]) for field in form.fields],
    }


def _build_label(field: Field, value: FieldValue) -> Json:
    label = truncate_text(field.label, _MAX_LABEL_LENGTH)
    control = {"custom_id": field.name, "required": field.is_required}
    built = {"type": LABEL, "label": label, "component": control | _build_control(field, value)}
    if description := field.description or (field.label if label != field.label else ""):
        built["description"] = truncate_text(description, _MAX_DESCRIPTION_LENGTH)
    return built


def _build_control(field: Field, value: FieldValue) -> Json:
    if field.choices or field.type == "file":
        max_count = (len(field.choices) or _MAX_FILE_COUNT) if field.is_list else 1
        counts = {"min_values": int(field.is_required), "max_values": max_count}
        if not field.choices:
            return {"type": FILE_UPLOAD, **counts}
        options = [
            {
                "label": truncate_text(label, _MAX_DESCRIPTION_LENGTH),
                "value": str(index),
                "default": str(index) in value.selected,
            }
            for index, label in enumerate(field.choices)
        ]
        return {"type": STRING_SELECT, "options": options, **counts}
    style = PARAGRAPH if field.is_multiline or field.is_list else SHORT
    control: Json = {"type": TEXT_INPUT, "style": style}
    if value.text:
        control["value"] = truncate_text(value.text, _MAX_INPUT_LENGTH)
    if field.type in _PLACEHOLDERS:
        control["placeholder"] = _PLACEHOLDERS[field.type]
    return control


def parse_values(data: Json) -> dict[str, FieldValue]:
    files, values = (data.get("resolved") or {}).get("attachments") or {}, {}
    for control in filter(None, (label.get("component") for label in data.get("components") or ())):
        selected = tuple(map(str, control.get("values") or ()))
        if control.get("type") == FILE_UPLOAD:
            uploads = tuple(parse_attachment(files[id], "") for id in selected if id in files)
            value = FieldValue(files=uploads)
        else:
            value = FieldValue(str(control.get("value") or ""), selected)
        values[str(control.get("custom_id"))] = value
    return values
