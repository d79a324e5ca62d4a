"""Reads the run list's filter from the URL."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from hellig.flows import Flows
from hellig.state.runs import ENDED_STATUSES, OPEN_STATUSES
from hellig.store.browsing import END_OF_TIME, Cursor, RunFilter

FIELDS = ("status", "flow", "chat", "person", "since", "until")
STATUSES = ("open", *OPEN_STATUSES, *ENDED_STATUSES)
_MAX_VALUE_LENGTH = 200


def parse_filter(query: Mapping[str, str], flows: Flows) -> RunFilter:
    """Raise `ValueError` with the parameter's name if one is invalid."""
    values = {name: read_parameter(query, name) for name in (*FIELDS, "before")}
    if (status := values["status"].lower()) not in ("", *STATUSES):
        raise ValueError(f"status={status!r} is unknown. Use one of {', '.join(STATUSES)}.")
    flow_name = values["flow"].removeprefix("/")
    before = _parse_time("until", values["until"]) if values["until"] else END_OF_TIME, ""
    return RunFilter(
        statuses=OPEN_STATUSES if status == "open" else tuple(filter(None, [status])),
        flow=flows[flow_name].name if flow_name in flows else flow_name,
        chat=_parse_id("chat", values["chat"]),
        starter=_parse_id("person", values["person"]),
        since=_parse_time("since", values["since"]) if values["since"] else 0,
        before=min(before, _parse_cursor(values["before"])) if values["before"] else before,
    )


def read_parameter(query: Mapping[str, str], name: str) -> str:
    value = query.get(name, "").strip()
    if len(value) > _MAX_VALUE_LENGTH or not value.isprintable():
        raise ValueError(f"{name} must be at most {_MAX_VALUE_LENGTH} printable characters.")
    return value


def _parse_id(name: str, text: str) -> str:
    platform, colon, rest = text.partition(":")
    if text and not (platform and rest):
        raise ValueError(
            f"{name}={text!r} is not an id, such as slack:C123 or telegram:789. /whoami in a "
            "chat shows its id and your own."
        )
    return f"{platform.strip().lower()}{colon}{rest.strip()}"


def _parse_time(name: str, text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{name}={text!r} is not a time. Write one like 2027-01-31 or 2027-01-31T09:30, in UTC."
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def format_cursor(cursor: Cursor) -> str:
    return f"{float(cursor[0])!r}_{cursor[1]}"


def _parse_cursor(text: str) -> Cursor:
    time, _, run_id = text.partition("_")
    try:
        if math.isfinite(started_at := float(time)):
            return started_at, run_id
    except ValueError:
        pass
    raise ValueError(f"before={text!r} is not a page cursor. Remove it from the URL.")
