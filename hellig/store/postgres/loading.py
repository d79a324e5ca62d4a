"""Fills an empty PostgreSQL store from a SQLite one of the same format, in one transaction."""

import sqlite3

import msgspec
import psycopg
from psycopg.sql import SQL, Identifier

from hellig.errors import ConfigError
from hellig.store.base import Job
from hellig.store.postgres import schema
from hellig.store.postgres.connection import PostgresConnection
from hellig.store.postgres.server import Server, Session, describe_error

_SELECT_IDENTITIES = (
    "SELECT pg_get_serial_sequence(%(table)s, attname), attname FROM pg_attribute "
    "WHERE attrelid = %(table)s::text::regclass AND attidentity <> ''"
)


def load_store(source: sqlite3.Connection, tables: list[str], url: str) -> None:
    server = Server(url)
    tables = [table for table in tables if table != "jobs"]  # Those go to Procrastinate.

    def fill(connection: PostgresConnection) -> None:
        session, names = connection.session, [Identifier(table) for table in tables]
        connection.run_script(SQL("LOCK TABLE {}").format(SQL(", ").join(names)).as_string())
        if any(session.execute(SQL("SELECT FROM {} LIMIT 1").format(n)).rowcount for n in names):
            raise ConfigError(
                f"The store {server.name} is not empty, and was left untouched. "
                "Copy into a new database, before any replica serves from it."
            )
        try:
            for table in tables:
                _copy_table(source, session, table)
        except (psycopg.Error, sqlite3.Error) as error:
            raise ConfigError(
                f"Nothing was copied to {server.name}: {describe_error(error)}."
            ) from None
        for job_id, keys in source.execute("SELECT id, keys FROM jobs"):
            connection.defer_job(Job(job_id, msgspec.msgpack.decode(keys)), is_local=False)

    schema.prepare(server, fill)


def _copy_table(source: sqlite3.Connection, target: Session, table: str) -> None:
    rows = source.execute(f'SELECT * FROM "{table}"')
    name = Identifier(table)
    columns = SQL(", ").join(Identifier(column[0]) for column in rows.description)
    with target.cursor().copy(SQL("COPY {} ({}) FROM STDIN").format(name, columns)) as copy:
        for row in rows:
            copy.write_row(row)
    for sequence, column in target.execute(_SELECT_IDENTITIES, {"table": table}).fetchall():
        advance = SQL("SELECT setval(%s, max({})) FROM {}").format(Identifier(column), name)
        target.execute(advance, [sequence])
