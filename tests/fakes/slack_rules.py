"""What Slack's Web API refuses. Each check raises `ValueError` with Slack's error code."""

from tests.fakes import slack_text
from tests.fakes.reading import units

CONTENT = "text blocks markdown_text metadata parse link_names"
PAGING = "cursor include_all_metadata inclusive latest limit oldest"
# Method: scope, required arguments, optional arguments.
METHODS = {
    "agents.sessions.setStatus": ("chat:write", "channel_id status", "thread_ts"),
    "apps.connections.open": ("", "", ""),
    "assistant.threads.setStatus": ("chat:write", "channel_id thread_ts status", ""),
    "auth.test": ("", "", ""),
    "chat.appendStream": ("chat:write", "channel ts markdown_text", ""),
    "chat.delete": ("chat:write", "channel ts", ""),
    "chat.postEphemeral": ("chat:write", "channel user", "text blocks thread_ts"),
    "chat.postMessage": (
        "chat:write",
        "channel",
        f"{CONTENT} mrkdwn thread_ts unfurl_links unfurl_media",
    ),
    "chat.startStream": (
        "chat:write",
        "channel thread_ts",
        "markdown_text recipient_user_id recipient_team_id",
    ),
    "chat.stopStream": ("chat:write", "channel ts", "markdown_text blocks metadata"),
    "chat.update": ("chat:write", "channel ts", CONTENT),
    "conversations.history": ("im:history", "channel", PAGING),
    "conversations.info": ("channels:read", "channel", ""),
    "conversations.open": ("im:write", "users", ""),
    "conversations.replies": ("channels:history", "channel ts", PAGING),
    "files.completeUploadExternal": ("files:write", "files", "channel_id thread_ts"),
    "files.getUploadURLExternal": ("files:write", "filename length", ""),
    "files.info": ("files:read", "file", ""),
    "usergroups.users.list": ("usergroups:read", "usergroup", "team_id"),
    "users.info": ("users:read", "user", "include_locale"),
    "views.open": ("", "trigger_id view", ""),
}
TAKE_NO_JSON = {
    "usergroups.users.list",
    "conversations.info",
    "conversations.replies",
    "files.getUploadURLExternal",
    "files.info",
    "users.info",
}
SCOPES = {scope for scope, _, _ in METHODS.values()} - {"", "usergroups:read"} | {
    "app_mentions:read",
    "commands",
    "groups:history",
    "groups:read",
    "mpim:history",
}
# Method: seconds per request, burst. Posts are counted by channel, the rest by workspace.
RATES = {
    "chat.postMessage": (1.0, 5),
    "chat.update": (1.2, 50),
    "chat.startStream": (3.0, 20),
    "chat.appendStream": (0.6, 100),
    "chat.stopStream": (3.0, 20),
    "conversations.history": (1.2, 50),
    "conversations.replies": (1.2, 50),
    "files.info": (0.6, 100),
    "users.info": (0.6, 100),
}


def require(condition, code):
    if not condition:
        raise ValueError(code)


def check_arguments(method, args):
    _, required, optional = METHODS[method]
    require(set(required.split()) <= set(args), "invalid_arguments")
    known = {"token", "team_id", *required.split(), *optional.split()}
    require(set(args) <= known, "invalid_arg_name")


def read(args, most_text=40_000):
    """Return how a message reads, and its choices as (label, the action that a click sends)."""
    require(units(args.get("text") or "") <= most_text, "msg_too_long")
    require(len(args.get("blocks") or ()) <= 50, "invalid_blocks")
    if metadata := args.get("metadata"):
        require(set(metadata) == {"event_type", "event_payload"}, "invalid_metadata_format")
    choices, blocks = [], []
    for block in args.get("blocks") or ():
        if block["type"] == "actions":
            choices += _choices(block["elements"])
        else:
            blocks.append(block)
    content = {name: value for name, value in args.items() if name != "blocks"}
    require(blocks or args.get("text") or args.get("markdown_text"), "no_text")
    return slack_text.read(content | ({"blocks": blocks} if blocks else {})), choices


def _choices(elements):
    ids = {element["action_id"] for element in elements}
    require(0 < len(elements) <= 25 and len(ids) == len(elements), "invalid_blocks")
    for element in elements:
        menu = element["type"] == "static_select"
        require(menu or element["type"] == "button", "invalid_blocks")
        options = element["options"] if menu else [element]
        require(0 < len(options) <= 100 and len(element["action_id"]) <= 255, "invalid_blocks")
        for option in options:
            label = option["text"]
            require(label["type"] == "plain_text", "invalid_blocks")
            require(0 < units(label["text"]) <= 75, "invalid_blocks")
            require(0 < len(option["value"]) <= (150 if menu else 2000), "invalid_blocks")
            action = {"type": element["type"], "action_id": element["action_id"]}
            yield label["text"], action | ({"selected_option": option} if menu else option)
