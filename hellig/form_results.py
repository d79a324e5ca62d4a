"""Turns the recorded answer to a form into an instance of its class, for both kinds of flow."""

from collections.abc import Iterator
from typing import Any

from hellig.fields import FormSchema, FormValidationError, RejectedForm
from hellig.locales import translate
from hellig.questions import Question
from hellig.text import join, literal
from hellig.values import File


def iterate_attachments(schema: FormSchema, answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the builtins of each `Attachment` that must be downloaded."""
    for field in schema.fields:
        if field.type == "file":
            value = answer["values"].get(field.name)
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, dict))


def create_result(
    schema: FormSchema, answer: dict[str, Any], files: list[File | None], person: str
) -> Any:
    """Return the instance, or a `RejectedForm`. `files` match `iterate_attachments`."""
    attachments = iterate_attachments(schema, answer)
    downloads = {item["ref"]: file for item, file in zip(attachments, files, strict=True)}
    values, typed, errors = dict(answer["values"]), dict(answer["typed"]), {}
    for field in schema.fields:
        if field.type == "file" and (value := values.get(field.name)):
            items = value if isinstance(value, list) else [value]
            found = [downloads[item["ref"]] if isinstance(item, dict) else None for item in items]
            values[field.name] = found if field.is_list else found[0]
            if None in found:
                errors[field.name] = translate("I could not fetch that file. Please send it again.")
    try:
        instance = schema.create_instance(values)
    except FormValidationError as error:
        errors = error.errors | errors
    if not errors:
        return instance
    # An index into choices that a redeploy changed would select another choice.
    for field in schema.fields:
        if (field.type == "file" and field.name in errors) or field.choices:
            value = typed.pop(field.name, None)
            if value is not None and field.name not in errors:
                labels = values.get(field.name)
                labels = labels if isinstance(labels, list) else [labels]
                indexes = (i for i, label in enumerate(field.choices) if label in labels)
                typed[field.name] = {"selected": list(map(str, indexes))}
    kept = {field.name: typed[field.name] for field in schema.fields if field.name in typed}
    return RejectedForm(person, kept, errors)


def format_retry_prompt(question: Question, prompt: str) -> str:
    """Return `prompt` with the errors of `question.rejected`, unless they may quote a secret."""
    assert question.form and question.rejected
    lines = [translate("Some answers need a correction. I have kept the others.")]
    if not question.is_private:
        lines.append(literal(question.form.format_errors(question.rejected.errors)))
    return join([prompt, join(lines, "\n")], "\n\n")
