"""SQL for reading and writing rows by key. Parameters are arrays, one for each column."""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterator

from hellig.store.base import Row
from hellig.store.postgres.server import ARRAY_CLASSES
from hellig.store.tables import Table


def transpose_rows(table: Table, rows: Collection[Row]) -> list[Row]:
    columns = zip(table.types.values(), zip(*rows, strict=True), strict=False)
    return [ARRAY_CLASSES[kind](column) for kind, column in columns]


def _format_arrays(table: Table, column_count: int, numbers: Iterator[int]) -> str:
    return ", ".join(
        f"${next(numbers)}::{kind}[]" for kind in [*table.types.values()][:column_count]
    )


def _format_lookup(table: Table, columns: str, numbers: Iterator[int]) -> str:
    """One index scan for each key, which suits any table size."""
    where = " AND ".join(f"t.{name} = k.{name}" for name in table.key)
    return (
        f"SELECT found.* FROM unnest({_format_arrays(table, len(table.key), numbers)}) "
        f"k ({', '.join(table.key)}), "
        f"LATERAL (SELECT {columns} FROM {table.name} t WHERE {where} OFFSET 0) found"
    )


@functools.cache
def build_upsert(table: Table) -> str:
    arrays = _format_arrays(table, len(table.columns), itertools.count(1))
    sql = f"INSERT INTO {table.name} ({', '.join(table.columns)}) SELECT * FROM unnest({arrays})"
    if not table.key:
        return sql
    assignments = (f"{name} = excluded.{name}" for name in table.columns[len(table.key) :])
    return f"{sql} ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {', '.join(assignments)}"


@functools.cache
def build_delete(table: Table) -> str:
    lookup = _format_lookup(table, "ctid", itertools.count(1))
    return f"DELETE FROM {table.name} WHERE ctid = ANY (ARRAY({lookup}))"


@functools.cache
def build_select(tables: tuple[Table, ...]) -> tuple[str, list[Callable[[Row], Row]]]:
    """Return one SELECT over `tables`, and for each a function from a result row to its own.

    A result row begins with its table's index. The tables share its other columns by type.
    """
    slots: dict[tuple[str, int], int] = {}  # The column index, by type and occurrence.
    layouts = []
    for table in tables:
        counters = collections.defaultdict[str, Iterator[int]](itertools.count)
        keys = [(kind, next(counters[kind])) for kind in table.types.values()]
        layouts.append([slots.setdefault(key, len(slots) + 1) for key in keys])
    numbers, selects = itertools.count(1), []
    for table_index, (table, layout) in enumerate(zip(tables, layouts, strict=True)):
        names = dict(zip(layout, table.columns, strict=True))
        columns = [f"{names.get(index, 'NULL')}::{kind}" for (kind, _), index in slots.items()]
        selects.append(_format_lookup(table, ", ".join([str(table_index), *columns]), numbers))
    return " UNION ALL ".join(selects), [operator.itemgetter(*layout) for layout in layouts]
