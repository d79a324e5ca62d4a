"""Discord's ids, whose high bits are a timestamp."""

EPOCH_MS = 1420070400000


def get_timestamp(snowflake: int) -> float:
    """Return the Unix time at which Discord created `snowflake`."""
    return ((snowflake >> 22) + EPOCH_MS) / 1000


def get_snowflake_before(timestamp: float) -> int:
    """Return the greatest id that is older than the Unix time `timestamp`."""
    return ((int(timestamp * 1000) - EPOCH_MS) << 22) - 1
