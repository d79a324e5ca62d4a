"""Pages of runs and of the audit trail, each at a cost that is independent of the store's size."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import DecodeError

from hellig.state.runs import ENDED_STATUSES, OPEN_STATUSES, Run
from hellig.store.base import Connection, Row
from hellig.store.queries import AUDIT_COLUMNS
from hellig.store.tables import RUNS
from hellig.store.unit_of_work import decode_run

SCAN_LIMIT = 200
"""The rows that a page reads per status, when no single index covers its filter."""

type Cursor = tuple[float, str]
"""A start time and a run id. A page holds the runs that sort before it."""

END_OF_TIME = 1e12


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    """An empty field matches every run."""

    statuses: Sequence[str] = ()
    flow: str = ""
    chat: str = ""
    starter: str = ""
    since: float = 0
    before: Cursor = (END_OF_TIME, "")


@dataclass(frozen=True, slots=True)
class RunPage:
    runs: list[Run]
    next_cursor: Cursor | None  # It can be set on a short page, which reached `SCAN_LIMIT`.


def search_runs(connection: Connection, criteria: RunFilter, limit: int) -> RunPage:
    """Return the matching runs, newest first, by merging one index range per status."""
    aliases = connection.execute(
        "SELECT canonical_chat FROM chat_aliases WHERE chat = ?", criteria.chat
    )
    chat = aliases[0][0] if aliases else criteria.chat
    values = {"chat": chat, "starter": criteria.starter, "flow": criteria.flow}
    values = {column: value for column, value in values.items() if value}
    positions: list[Cursor] = []
    horizon = 0.0
    # The commonest status comes first, so that its horizon shortens the other scans.
    for status in criteria.statuses or ENDED_STATUSES + OPEN_STATUSES:
        period = max(horizon, criteria.since), criteria.before[0]
        column, scanned_to = _choose_index(connection, status, values, period)
        horizon = max(horizon, scanned_to)
        where, parameters, time = _build_range(status, column, values)
        # Concatenation keeps the planner from choosing another column's index.
        others = {name: value for name, value in values.items() if name != column}
        positions += connection.execute(
            f"SELECT started_at, id FROM runs WHERE {where} AND {time} >= ? AND {time} <= ? "
            "AND NOT (started_at = ? AND id >= ?)"
            + "".join(f" AND {name} || '' = ?" for name in others)
            + f" ORDER BY {time} DESC, id DESC LIMIT {limit + 1}",
            *(*parameters, max(horizon, criteria.since), criteria.before[0]),
            *(*criteria.before, *others.values()),
        )
    positions = sorted((position for position in positions if position[0] >= horizon), reverse=True)
    runs = _read_runs(connection, [id for _, id in positions[:limit]])
    if len(positions) > limit:
        return RunPage(runs, positions[limit - 1])
    return RunPage(runs, (horizon, "") if horizon else None)


def _build_range(status: str, column: str, values: dict[str, str]) -> tuple[str, Row, str]:
    """Return the condition, its parameters and the sort key that select the index on `column`."""
    if not column:
        return "status = ?", (status,), "started_at"
    where = f"{column} = ? AND status = ?" + " AND ended_at IS NOT NULL" * (column == "flow")
    return where, (values[column], status), "started_at + 0"


def _choose_index(
    connection: Connection, status: str, values: dict[str, str], period: tuple[float, float]
) -> tuple[str, float]:
    """Return the most selective column, and the start time that the scan must stop at, or 0."""
    if not values:
        return "", 0
    columns = [name for name in values if name != "flow" or status in ENDED_STATUSES]
    if len(values) == 1:  # Open runs have no index on `flow`, and are scanned in full.
        return next(iter(columns), ""), 0
    horizons = {}
    for column in columns:
        where, parameters, time = _build_range(status, column, values)
        rows = connection.execute(
            f"SELECT {time} FROM runs WHERE {where} AND {time} > ? AND {time} < ? "
            f"ORDER BY {time} DESC LIMIT 1 OFFSET {SCAN_LIMIT}",
            *(*parameters, *period),
        )
        if not rows:
            return column, 0
        horizons[column] = rows[0][0]
    return min(horizons.items(), key=lambda item: item[1])


def _read_runs(connection: Connection, ids: list[str]) -> list[Run]:
    stored = {row[0]: row[1] for row in connection.select_rows(RUNS, list(zip(ids)))} if ids else {}
    runs = []
    for id in ids:
        with contextlib.suppress(DecodeError, UnicodeError):
            runs.append(decode_run(stored[id]))
    return runs


def count_outcomes(connection: Connection, edges: Sequence[float]) -> dict[str, list[int]]:
    """Count the ended runs by status that started between each pair of `edges`."""
    count = "(SELECT count(*) FROM runs WHERE status = ? AND started_at >= ? AND started_at < ?)"
    ranges = list(itertools.pairwise(edges))
    sql = f"SELECT {', '.join([count] * len(ranges))}"
    return {
        status: list(connection.execute(sql, *(x for pair in ranges for x in (status, *pair)))[0])
        for status in ENDED_STATUSES
    }


def read_audit_page(
    connection: Connection, run_id: str, before_id: int, limit: int
) -> list[dict[str, Any]]:
    """Return audit entries with their `id`, newest first. An empty `run_id` matches all."""
    columns = ("id", *AUDIT_COLUMNS)
    sql = (
        f"SELECT {', '.join(columns)} FROM audit WHERE id < ? {'AND run = ?' if run_id else ''} "
        f"ORDER BY id DESC LIMIT {limit}"
    )
    rows = connection.execute(sql, before_id, *filter(None, [run_id]))
    return [dict(zip(columns, row, strict=True)) for row in rows]
