"""Fills in a form one field at a time, from messages and clicks.

Its functions return a person's draft once that is complete and valid.
"""

import msgspec

from hellig.answers import BadAnswer, find_own_choice
from hellig.chat import Click, FieldValue, Message
from hellig.engine.threads import form_prompts as prompts
from hellig.engine.threads import form_values
from hellig.engine.threads.context import ThreadContext
from hellig.engine.threads.form_prompts import BACK, DONE, SKIP
from hellig.fields import WHOLE_FORM, Field
from hellig.locales import define_message, translate
from hellig.state.records import StoredText
from hellig.state.threads import FormDraft, Wait
from hellig.text import join, literal, mention

STALE_FIELD = define_message("That button belongs to another field. Please use the latest message.")
_ACTION_LABELS = define_message("Back"), define_message("Skip")


def _get_field(wait: Wait, draft: FormDraft) -> Field:
    assert wait.form
    return wait.form.fields[draft.pending[0]]


def _has_one_reader(context: ThreadContext, wait: Wait) -> bool:
    """Return whether the question's post can follow one person's draft."""
    return bool(wait.sole_answerer) or context.thread.address.direct


def fits_message(wait: Wait, message: Message) -> bool:
    assert wait.form
    if wait.form.is_modal:
        return False
    draft = wait.form.drafts.get(message.sender) or FormDraft(pending=[wait.form.first_index])
    field = _get_field(wait, draft)
    try:
        value = form_values.create_typed_value(field, message.text)
        form_values.parse_value(field, msgspec.structs.replace(value, files=message.attachments))
    except BadAnswer:
        return bool(_read_action(wait, field, message.text))
    return True


def _read_action(wait: Wait, field: Field, text: str) -> str:
    word = text.strip().casefold()
    is_choice = word in map(str.casefold, field.choices)
    word = word.lstrip("/!").rstrip(".")
    is_quoted = not word[:1].isalpha()
    action = "" if is_quoted else (find_own_choice(_ACTION_LABELS, word) or "").lower()
    return action if wait.form and wait.form.class_path and not is_choice else ""


def apply_message(context: ThreadContext, wait: Wait, message: Message) -> FormDraft | None:
    """Raise `BadAnswer` if the message changes nothing."""
    assert wait.form
    if wait.form.is_modal and wait.is_private:
        raise BadAnswer(
            translate("I did not use that. Please delete it, and press Open form to answer.")
        )
    if wait.form.is_modal:
        raise BadAnswer(translate("Please press Open form to answer."))
    draft, text = form_values.get_draft(wait.form, message.sender), message.text
    field = _get_field(wait, draft)
    if _has_one_reader(context, wait):
        context.thread.anchor = message.anchor
    if not message.attachments and (action := _read_action(wait, field, text)):
        return _apply_action(context, wait, message.sender, action)
    if field.type == "file":
        if not message.attachments:
            raise BadAnswer(translate("Please attach a file."))
        return _set_value(context, wait, message.sender, FieldValue(files=message.attachments))
    if not text.strip():
        raise BadAnswer(translate("Please answer in text."))
    if len(text) > 2 and text[0] in '"“' and text[-1] in '"”':
        text = text[1:-1] if _read_action(wait, field, text[1:-1]) else text
    return _set_value(context, wait, message.sender, form_values.create_typed_value(field, text))


def apply_click(context: ThreadContext, wait: Wait, click: Click) -> FormDraft | str | None:
    """Return the complete draft, or else a notice for that person alone, if any."""
    assert wait.form
    draft = form_values.get_draft(wait.form, click.sender)
    index, _, action = click.token.partition(":")[2].partition(".")
    if index != str(draft.pending[0]):
        return translate(STALE_FIELD)
    field = _get_field(wait, draft)
    try:
        if action in (BACK, SKIP) and wait.form.class_path:
            return _apply_action(context, wait, click.sender, action)
        if action == DONE and field.is_list and field.choices:
            value = FieldValue(selected=prompts.get_selection(field, draft))
            return _set_value(context, wait, click.sender, value)
        if not form_values.is_offered(field, (number := action.removeprefix("p"),)):
            return translate(form_values.NOT_OFFERED)
        if number != action:
            return _show_page(context, wait, click.sender, int(number))
        if field.is_list:
            return _toggle_choice(context, wait, click.sender, number)
        return _set_value(context, wait, click.sender, FieldValue(selected=(number,)))
    except BadAnswer as error:
        return str(error.hint)


def _apply_action(context: ThreadContext, wait: Wait, person: str, action: str) -> FormDraft | None:
    assert wait.form
    draft = wait.form.drafts[person]
    field, index = _get_field(wait, draft), draft.pending[0]
    if action == SKIP:
        if not prompts.can_skip(field, draft):
            raise BadAnswer(
                translate("{field} is required, so it cannot be skipped.", field=field.label)
            )
        return _set_value(context, wait, person, prompts.get_current_value(field, draft))
    if not index:
        raise BadAnswer(translate("This is the first field."))
    draft.pending = [index - 1, *(other for other in draft.pending if other != index - 1)]
    draft.toggled = None
    draft.errors.pop(WHOLE_FORM, None)
    _post_field(context, wait, person)
    return None


def _set_value(
    context: ThreadContext, wait: Wait, person: str, value: FieldValue
) -> FormDraft | None:
    assert wait.form
    app, state, draft = context.batch.app, wait.form, wait.form.drafts[person]
    field = _get_field(wait, draft)
    values = draft.values | {field.name: value}
    try:
        form_values.parse_value(field, value)
        if errors := form_values.find_errors(app, wait, FormDraft(values), [field.name]):
            raise BadAnswer(literal(errors[field.name]))
    except BadAnswer as error:
        if state.class_path:
            raise BadAnswer(join([literal(field.label), error.hint], ": ")) from None
        raise
    draft.values, draft.pending, draft.toggled = values, draft.pending[1:], None
    draft.errors = {n: e for n, e in draft.errors.items() if n not in (field.name, WHOLE_FORM)}
    if not draft.pending:
        if not (errors := form_values.find_errors(app, wait, draft, [*values, WHOLE_FORM])):
            return draft
        form_values.set_errors(state, draft, errors)
    _post_field(context, wait, person)
    return None


def _toggle_choice(context: ThreadContext, wait: Wait, person: str, number: str) -> str | None:
    assert wait.form and context.platform
    draft = wait.form.drafts[person]
    field = _get_field(wait, draft)
    draft.toggled = tuple(sorted({number} ^ set(prompts.get_selection(field, draft)), key=int))
    if _has_one_reader(context, wait) and context.platform.edits:
        return _show_page(context, wait, person, prompts.get_choice_page(wait, int(number)))
    if not draft.toggled:
        return translate("Nothing is selected.")
    labels = form_values.format_value(field, FieldValue(selected=draft.toggled))
    return translate("Selected: {choices}. Press Done to confirm.", choices=labels)


def _show_page(context: ThreadContext, wait: Wait, person: str, page: int) -> str | None:
    assert wait.form and context.platform
    if _has_one_reader(context, wait) and context.platform.edits:
        buttons = prompts.create_field_buttons(wait, wait.form.drafts[person], page)
        context.edit(wait.post_key, wait.text.to_text(), buttons)
    else:
        _post_field(context, wait, person, page)
    return None


def _post_field(context: ThreadContext, wait: Wait, person: str, page: int = 0) -> None:
    assert wait.form
    state, draft = wait.form, wait.form.drafts[person]
    text = prompts.format_field_prompt(wait, draft) or translate("Choose one:")
    buttons = prompts.create_field_buttons(wait, draft, page)
    if _has_one_reader(context, wait):
        if state.has_buttons:
            context.edit(wait.post_key, wait.text.to_text(), [])
        # The new post stands for the question, so an earlier message cannot answer its field.
        post = context.post(text)
        wait.text, wait.post_key, wait.is_shown = StoredText.from_text(text), post.key, False
        post.wait_id, post.is_editable, state.has_buttons = wait.id, bool(buttons), bool(buttons)
    else:
        post = context.post(join([mention(person), text], "\n"))
        post.wait_id = "hint"
    post.run_key, post.asked, post.buttons = wait.run_key, person, buttons
