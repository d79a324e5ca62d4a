"""Posts an open question's prompt, buttons and reminders."""

from collections.abc import Sequence

from hellig.chat import Button, markdown
from hellig.engine import limits
from hellig.engine.threads import form_prompts
from hellig.engine.threads.context import ThreadContext, open_run_thread
from hellig.engine.threads.eligibility import get_awaited, get_role
from hellig.locales import translate, translate_plural
from hellig.questions import (
    accepts_index,
    with_choices,
)
from hellig.state.records import StoredText
from hellig.state.runs import Run
from hellig.state.threads import Wait
from hellig.text import join, mention

_OUTCOME_PLACEHOLDER = "\n\n" + "x" * 400
_VISIBLE_LABEL_LENGTH = 70  # Platforms clip a button's label soon after this.


def get_label(wait: Wait, choice: str) -> str:
    return translate(choice) if wait.has_own_choices else choice


def post_question(context: ThreadContext, run: Run, wait: Wait) -> None:
    if not context.batch.app.locales.is_auto:
        return _post_prompt(context, run, wait)
    with context.batch.app.locales.activate(wait.locale):
        _post_prompt(context, run, wait)


def _post_prompt(context: ThreadContext, run: Run, wait: Wait) -> None:
    if wait.choices or wait.form or wait.is_remote:
        wait.text = StoredText.from_text(_lay_out_prompt(context, run, wait))
    text, wait.answer_after_order = wait.text.to_text(), context.thread.latest_order
    if wait.by or wait.each or wait.is_remote:
        text = join([text, *_describe_audience(context, wait)], "\n\n")
    post = context.say(run, text)
    assert post
    wait.post_key = post.key
    if wait.is_remote:
        post.is_editable = True
        return
    post.wait_id, post.asked = wait.id, wait.sole_answerer
    if wait.page_size:
        post.is_editable, post.buttons = True, create_buttons(wait, 0)
        lifetime = wait.deadline - context.now + limits.DAY
        context.batch.unit.put_route(context.chat, f"question:{wait.id}", context.key, lifetime)
    if wait.form:
        wait.form.has_buttons = bool(post.buttons)


def _lay_out_prompt(context: ThreadContext, run: Run, wait: Wait) -> str:
    """Set `wait.page_size`, and return the text of the post that will be edited.

    A prompt that leaves no room for its outcome gets a post of its own first.
    """
    text = wait.text.to_text()
    button_limit = context.platform.limits.buttons if context.platform else 0
    if context.platform and not context.platform.limits.pages_buttons:
        button_limit = button_limit if len(wait.choices) <= button_limit and not wait.form else 0
    field_prompt = ""
    if wait.form and not wait.is_remote:
        wait.page_size = button_limit
        if not wait.form.is_modal:
            draft = form_prompts.get_first_draft(wait.form)
            if field_prompt := form_prompts.format_field_prompt(wait, draft):
                text = join([text, field_prompt], "\n\n")
    elif wait.choices and not wait.is_remote:
        if not button_limit or _look_alike(wait.choices):
            text = with_choices(text, [get_label(wait, choice) for choice in wait.choices])
        wait.page_size = button_limit
    if (wait.page_size or wait.is_remote) and not _leaves_room(context, text):
        context.say(run, wait.text.to_text() if field_prompt else text)
        text = (
            translate("Choose one:")
            if wait.page_size and not wait.form
            else translate("The request is above.")
        )
        text = field_prompt or text
    return text


def _describe_audience(context: ThreadContext, wait: Wait) -> list[str]:
    if wait.is_remote and not get_role(wait):
        return [translate("I have asked you in a direct message. Please do not answer here.")]
    if not get_role(wait) or wait.original_key:
        return []
    lines = []
    if present := _mention_present(context, wait):
        lines.append(join(present, " "))
    if count := len(wait.copies):
        lines.append(
            translate_plural(
                "I have asked {count} person in private.",
                "I have asked {count} people in private.",
                count,
            )
        )
    if wait.quorum > 1:
        lines.append(translate("It needs {quorum} approvals.", quorum=wait.quorum))
    return lines


def _mention_present(context: ThreadContext, wait: Wait, name: str = "") -> list[str]:
    """Mention those who may answer in this thread."""
    prefix, elsewhere = context.key[: context.key.index(":") + 1], set(wait.copies.values())
    present = (ids for ids in get_awaited(context, wait) if elsewhere.isdisjoint(ids))
    ids = (next((id for id in ids if id.startswith(prefix)), "") for ids in present)
    return [mention(id, name) for id in ids if id]


def _leaves_room(context: ThreadContext, text: str) -> bool:
    """Return whether the prompt fits the one post that has the buttons, and later the outcome."""
    if not (context.platform and 200 < len(text) < 4000):
        return len(text) <= 200
    document = markdown.parse(join([text, _OUTCOME_PLACEHOLDER]))
    return len(markdown.split(document, context.platform.limits.capacity)) == 1


def _look_alike(labels: Sequence[str]) -> bool:
    return len({label[:_VISIBLE_LABEL_LENGTH] for label in labels}) < len(labels)


def create_buttons(wait: Wait, page: int) -> list[Button]:
    """Return one page of choices. A token is the wait's id, then an index or a page."""
    if not wait.page_size:
        return []
    if wait.form and wait.form.is_modal:
        return [form_prompts.create_open_button(wait)]
    if wait.form:
        return form_prompts.create_field_buttons(wait, form_prompts.get_first_draft(wait.form))
    labels = list(map(translate, wait.choices)) if wait.has_own_choices else wait.choices
    if _look_alike(labels):
        numbered = (f"{number}. {label}" for number, label in enumerate(labels, 1))
        endings = (f"…{label[-_VISIBLE_LABEL_LENGTH + 1 :]}" for label in labels)
        labels = list(numbered if accepts_index(labels) else endings)
    every = [Button(label, f"{wait.id}:{index}") for index, label in enumerate(labels)]
    if len(every) <= wait.page_size:
        return every
    size = max(wait.page_size - 2, 1)
    shown = every[page * size : (page + 1) * size]
    if shown and page:
        shown.append(Button(translate("« Back"), f"{wait.id}:p{page - 1}"))
    if (page + 1) * size < len(every):
        shown.append(Button(translate("More »"), f"{wait.id}:p{page + 1}"))
    return shown


def remind(context: ThreadContext, run: Run, wait: Wait) -> None:
    """Remind once, however many reminders fell due while the bot was down."""
    wait.remind_at = context.now + (wait.remind or 0)
    if wait.is_shown and not context.thread.outbox:
        name = run.user_name if wait.sole_answerer else ""
        if (people := _mention_present(context, wait, name)) or not wait.copies:
            context.post(join([_format_reminder(context, wait), *people], " ")).run_key = run.key
    awaited = {id for ids in get_awaited(context, wait) for id in ids} if wait.copies else set()
    for key, person in wait.copies.items():
        other = open_run_thread(context.batch, run, key)
        if person in awaited and not other.thread.outbox:
            own = next((own for own in other.thread.waits if own.id == wait.id), wait)
            lines = [_format_reminder(other, own), wait.text.to_text()]
            other.post(join(lines, "\n\n")).run_key = run.key


def _format_reminder(context: ThreadContext, wait: Wait) -> str:
    with context.batch.app.locales.activate(wait.locale):
        return translate("Reminder: I am still waiting for an answer.")
