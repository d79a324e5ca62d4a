"""The page's forms. Each action raises `ValueError` with a message to show."""

import json
import math
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from hellig.chat import Address, File
from hellig.cli.dev.playground import Playground
from hellig.cli.dev.recording import Code, format_call
from hellig.engine.limits import DAY
from hellig.questions import seconds
from hellig.testing.transcript import Line, get_platform_name

DEFAULT_CHANNEL = "general"
_MAX_ADVANCE_DAYS = 366
_MENTION = re.compile(r"^@bot\s+", re.IGNORECASE)


class Form(dict[str, str]):
    """Text fields, of which a missing one is empty, and at most one upload."""

    file: File | None = None

    def __missing__(self, name: str) -> str:
        return ""


def _get_person_id(playground: Playground, form: Form) -> str:
    if form["person"] not in playground.people.names:
        raise ValueError(f"person={form['person']!r} is not in the playground.")
    if get_platform_name(form["person"]) not in playground.platforms:
        raise ValueError("That person's platform is not served yet. Restart the engine.")
    return form["person"]


def _get_post(playground: Playground, form: Form, person_id: str) -> Line:
    post = playground.transcript.posts.get(form["post"])
    if not (post and post.address) or (
        post.chat != person_id
        if post.address.direct
        else get_platform_name(post.chat) != get_platform_name(person_id)
    ):
        raise ValueError(f"post={form['post']!r} is not a post that this person can see.")
    return post


def _refer_to_post(playground: Playground, post: Line) -> Code:
    """Count from the end, which holds even if the test leaves out earlier conversations."""
    ids = [id for id, other in playground.transcript.posts.items() if other.chat == post.chat]
    return Code(f"{format_call('chat.get_posts', post.chat)}[{ids.index(post.id) - len(ids)}]")


async def send_message(playground: Playground, form: Form) -> None:
    person_id, text, transcript = (
        _get_person_id(playground, form),
        form["text"],
        playground.transcript,
    )
    if not (text or form.file):
        raise ValueError("Type a message, or attach a file.")
    options: dict[str, object] = {}
    parent = _get_post(playground, form, person_id) if form["post"] else None
    if parent and parent.address:
        method, address = "replies", parent.address
        is_only_question = list(transcript.questions) == [parent.id]
        if not (is_only_question and transcript.lines[-1].id == parent.id):
            options["to"] = _refer_to_post(playground, parent)
    elif channel := form["channel"]:
        method, address = "says", Address(_parse_channel(channel))
        options |= {"channel": address.chat} if address.chat != DEFAULT_CHANNEL else {}
    else:
        method, address = "dms", Address(person_id.partition(":")[2], direct=True)
    text, mention_count = _MENTION.subn("", text)
    is_mention = not parent or bool(mention_count) or text.startswith("/")
    if parent and is_mention:
        options["mention"] = True
    if form.file:
        options["file"] = playground.recording.add_file(form.file)
    async with playground.record_action(
        format_call(method, text, **options),
        person_id=person_id,
        referenced_index=int(parent.id) - 1 if parent else None,
    ):
        await playground.platforms[get_platform_name(person_id)].deliver_message(
            person_id, text, address, file=form.file, mention=is_mention, parent=parent
        )


async def click_button(playground: Playground, form: Form) -> None:
    person_id, transcript = _get_person_id(playground, form), playground.transcript
    post = transcript.get_line(_get_post(playground, form, person_id).id)
    if form["index"] not in (labels := {str(i): text for i, text in enumerate(post.buttons)}):
        raise ValueError(f"index={form['index']!r} is not a button of that post.")
    label = labels[form["index"]]
    candidates = [id for id in transcript.questions if label in transcript.posts[id].buttons]
    options = {} if candidates == [post.id] else {"on": _refer_to_post(playground, post)}
    async with playground.record_action(
        format_call("clicks", label, **options),
        person_id=person_id,
        referenced_index=int(post.id) - 1,
    ):
        platform = playground.platforms[get_platform_name(person_id)]
        await platform.deliver_click(person_id, label, post)


def _parse_channel(text: str) -> str:
    name = text.removeprefix("#")
    if not (name.isprintable() and 0 < len(name) <= 80) or any(map(name.__contains__, ": |")):
        raise ValueError(f"{text!r} is not a channel name, such as general or C123.")
    return name


async def select_channel(playground: Playground, form: Form) -> None:
    person_id = _get_person_id(playground, form)
    playground.selected_channels[person_id] = _parse_channel(form["channel"])


async def add_person(playground: Playground, form: Form) -> None:
    playground.get_engine()
    if role := form["role"]:
        playground.people.require_role(role)
    person_id = playground.people.add_person(form["name"], form["person"])
    if get_platform_name(person_id) not in playground.platforms:
        await playground.replace_engine()  # An engine takes its adapters at its start.
    if role:
        await grant_role(playground, Form(person=person_id, role=role))


async def grant_role(playground: Playground, form: Form) -> None:
    person_id, role = _get_person_id(playground, form), form["role"]
    if role not in playground.people.get_roles(person_id):
        code = playground.recording.format_person(person_id, role)
        async with playground.record_action(code, granted_role=(person_id, role)):
            playground.people.grant_role(person_id, role)


async def advance_clock(playground: Playground, form: Form) -> None:
    if not form["duration"]:
        raise ValueError("Type a duration, such as 90s, 15m, 24h or 7d.")
    await _advance_by(playground, seconds(form["duration"]) or 0)


async def skip_to_next_timer(playground: Playground, form: Form) -> None:
    if math.isinf(duration := await playground.read_next_due()):
        raise ValueError("No timer, deadline or schedule is pending.")
    await _advance_by(playground, duration)


async def _advance_by(playground: Playground, duration: float) -> None:
    if duration > _MAX_ADVANCE_DAYS * DAY:
        raise ValueError(f"Move the clock by at most {_MAX_ADVANCE_DAYS} days at a time.")
    await playground.advance_clock(math.ceil(duration))


async def restart_engine(playground: Playground, form: Form) -> None:
    await playground.restart_engine()


async def clear_conversation(playground: Playground, form: Form) -> None:
    await playground.replace_engine(clears_conversation=True)


def _parse_json(name: str, text: str) -> Any:
    def refuse_constant(constant: str) -> None:
        raise ValueError(f"{constant} is not a JSON number")

    try:
        return json.loads(text, parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON: {error}.") from None


async def send_signal(playground: Playground, form: Form) -> None:
    name, key, text = form["name"], form["key"], form["value"]
    if not name:
        raise ValueError("Type the name that the flow passes to wait_for_signal.")
    try:
        value = _parse_json("The value", text) if text else None
    except ValueError:
        if text.startswith(("{", "[", '"')):
            raise
        value = text
    options = ({"key": key} if key else {}) | ({} if value is None else {"value": value})
    async with playground.record_action(format_call("chat.send_signal", name, **options)):
        await playground.get_engine().triggers.send_signal(name, key, value)


async def start_flow(playground: Playground, form: Form) -> None:
    engine, chat = playground.get_engine(), form["chat"].removeprefix("#") or DEFAULT_CHANNEL
    if form["flow"] not in engine.app.flows:
        raise ValueError(f"There is no flow {form['flow']!r}.")
    values = _parse_json("The inputs", form["values"] or "{}")
    if not isinstance(values, dict) or not values.keys().isdisjoint(("chat", "key")):
        raise ValueError(
            'The inputs must be an object such as {"service": "api"}, with no chat or key.'
        )
    chat = chat if ":" in chat else f"{playground.people.default_platform}:{chat}"
    async with playground.record_action(
        format_call("chat.start", form["flow"], chat=chat, **values)
    ):
        await engine.triggers.start_flow(form["flow"], chat, None, values)
    if not playground.people.is_person(chat):
        for person_id in playground.people.names:
            if get_platform_name(person_id) == get_platform_name(chat):
                playground.selected_channels[person_id] = chat.partition(":")[2]


ACTIONS: Mapping[str, Callable[[Playground, Form], Awaitable[None]]] = frozendict(
    message=send_message,
    click=click_button,
    channel=select_channel,
    person=add_person,
    role=grant_role,
    advance=advance_clock,
    skip=skip_to_next_timer,
    restart=restart_engine,
    clear=clear_conversation,
    signal=send_signal,
    start=start_flow,
)
