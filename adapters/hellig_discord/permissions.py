"""Discord's permission bits, by the names that its apps show."""

INVITE_PERMISSIONS = {
    "View Channels": 1 << 10,
    "Send Messages": 1 << 11,
    "Attach Files": 1 << 15,  # Even an app without files attaches its very long posts.
    "Read Message History": 1 << 16,
    "Create Public Threads": 1 << 35,
    "Send Messages in Threads": 1 << 38,
}
PERMISSIONS = INVITE_PERMISSIONS | {"Manage Threads": 1 << 34}
ADMINISTRATOR = 1 << 3
CONTENT_INTENT_FLAGS = 1 << 18 | 1 << 19  # In an application's `flags`.


def find_missing_permissions(granted: int, *required: str) -> list[str]:
    """Return the names in `required` that the bit set `granted` lacks."""
    return [name for name in required if not granted & (PERMISSIONS[name] | ADMINISTRATOR)]
