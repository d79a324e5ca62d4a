"""What a message contains, as text and attachments."""

from collections.abc import Sequence

from hellig.chat import Attachment, define_message
from hellig.chat.markdown import units
from hellig_telegram.api import Json
from hellig_telegram.ids import get_display_name
from hellig_telegram.inline import MentionMatcher, apply_entities
from hellig_telegram.media import UnknownContentError, format_location, parse_attachments
from hellig_telegram.rich import RichFormatter, format_checkbox, join_lines

MAX_MESSAGE_UNITS = 4096
# A bot receives either no text for these, or text that is not what the sender meant to say.
UNSUPPORTED_CONTENT = {
    "sticker": define_message("I can't read a sticker. Please send it as text or as a file."),
    "story": define_message("I can't read a story. Please send it as text or as a file."),
    "paid_media": define_message("I can't read paid media. Please send it as text or as a file."),
    "game": define_message("I can't read a game. Please send it as text or as a file."),
    "invoice": define_message("I can't read an invoice. Please send it as text or as a file."),
    "giveaway": define_message("I can't read a giveaway. Please send it as text or as a file."),
    "giveaway_winners": define_message(
        "I can't read a giveaway. Please send it as text or as a file."
    ),
}
SERVICE_FIELDS = frozenset(
    """
    boost_added channel_chat_created chat_background_set chat_owner_changed chat_owner_left
    chat_shared checklist_tasks_added checklist_tasks_done connected_website delete_chat_photo
    direct_message_price_changed forum_topic_closed forum_topic_created forum_topic_edited
    forum_topic_reopened general_forum_topic_hidden general_forum_topic_unhidden gift
    gift_upgrade_sent giveaway_completed giveaway_created group_chat_created left_chat_member
    managed_bot_created message_auto_delete_timer_changed new_chat_members new_chat_photo
    new_chat_title paid_message_price_changed passport_data pinned_message poll_option_added
    poll_option_deleted proximity_alert_triggered refunded_payment successful_payment
    suggested_post_approval_failed suggested_post_approved suggested_post_declined
    suggested_post_paid suggested_post_refunded supergroup_chat_created unique_gift users_shared
    video_chat_ended video_chat_participants_invited video_chat_scheduled video_chat_started
    web_app_data write_access_allowed
    """.split()  # noqa: SIM905
)


class UnsupportedContentError(ValueError):
    """The content is of a known type that has no text form. The message is a noun phrase."""


def parse_content(
    parts: Sequence[Json], mentions: MentionMatcher | None
) -> tuple[str, list[Attachment]]:
    """Return the text and files of a message, with `MENTION_MARKER` for each of `mentions`."""
    text, previous_text = "", ""
    attachments: list[Attachment] = []
    for part in parts:
        if part_text := part.get("text"):
            text += _guess_separator(previous_text, part_text) if previous_text else ""
            text += apply_entities(part_text, part.get("entities"), mentions)
            text += _format_link_preview(part)
            previous_text = part_text
        else:
            body = _parse_body(part, mentions, attachments)
            caption = apply_entities(
                part.get("caption", ""), part.get("caption_entities"), mentions
            )
            text = join_lines([text, body, caption])
    return text, attachments


def _guess_separator(before: str, after: str) -> str:
    """Guess the white space that Telegram trimmed where a client split a long text."""
    if units(before + after[0]) > MAX_MESSAGE_UNITS or before[-1].isspace() or after[0].isspace():
        return ""
    return "\n" if "\n" in before else " "


def _format_link_preview(message: Json) -> str:
    """A sender can delete a link from the text and keep its preview."""
    options = message.get("link_preview_options")
    if not (options and options.get("url")) or options.get("is_disabled"):
        return ""
    has_link = any(entity["type"] in ("url", "text_link") for entity in message.get("entities", ()))
    return "" if has_link or options["url"] in message["text"] else f"\n{options['url']}"


def _parse_body(
    container: Json, mentions: MentionMatcher | None, attachments: list[Attachment]
) -> str:
    """Return the content of a message or a poll's media as text, and extend `attachments`."""
    match container:
        case {"rich_message": {"blocks": blocks}}:
            formatter = RichFormatter(mentions)
            text = formatter.format_blocks(blocks)
            attachments += formatter.attachments
            return text
        case {"venue": venue}:  # It also has `location`.
            return f"{venue['title']}, {venue['address']} ({format_location(venue['location'])})"
        case {"location": location}:
            return format_location(location)
        case {"contact": contact}:
            summary = f"{get_display_name(contact)}, {contact['phone_number']}"
            return join_lines([summary, contact.get("vcard")])
        case {"dice": dice}:
            return f"{dice['emoji']} {dice['value']}"
        case {"poll": poll}:
            return _format_poll(poll, attachments)
        case {"checklist": checklist}:
            return _format_checklist(checklist)
        case {"link": {"url": str(url)}}:
            return url
    if files := parse_attachments(container):
        attachments += files
        return ""
    for field, notice in UNSUPPORTED_CONTENT.items():
        if field in container:
            raise UnsupportedContentError(notice)
    raise UnknownContentError(f"fields {sorted(container)}")


def _format_field(container: Json, field: str) -> str:
    return apply_entities(container.get(field, ""), container.get(f"{field}_entities"), None)


def _format_poll(poll: Json, attachments: list[Attachment]) -> str:
    def format_media(container: Json, field: str = "media") -> str:
        return _parse_body(container[field], None, attachments) if container.get(field) else ""

    lines = [f"Poll: {_format_field(poll, 'question')}", _format_field(poll, "description")]
    lines.append(format_media(poll))
    for index, option in enumerate(poll["options"]):
        details = [
            format_media(option),
            f"(votes: {option['voter_count']})" if option.get("voter_count") else "",
            "(correct)" if index in poll.get("correct_option_ids", ()) else "",
        ]
        lines.append(" ".join(["-", _format_field(option, "text"), *filter(None, details)]))
    lines += [_format_field(poll, "explanation"), format_media(poll, "explanation_media")]
    return join_lines(lines)


def _format_checklist(checklist: Json) -> str:
    tasks = (
        f"- {format_checkbox(task.get('completion_date'))} {_format_field(task, 'text')}"
        for task in checklist["tasks"]
    )
    return join_lines([f"Checklist: {_format_field(checklist, 'title')}", *tasks])
