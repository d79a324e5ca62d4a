"""Makes a database a Hellig store of the current format, or says what is wrong with it."""

import contextlib
from collections.abc import Callable, Iterator

import psycopg
from procrastinate.schema import SchemaManager

from hellig.errors import ConfigError
from hellig.store.base import StoreError
from hellig.store.postgres.connection import PostgresConnection
from hellig.store.postgres.server import InvalidValueError, Server, describe_error
from hellig.store.schema import FORMAT, read_schema, refuse_newer
lazy from hellig.store.migrations import format1, format1_postgres

_MIN_SERVER_VERSION = 14  # For idle_session_timeout.
_ENCODINGS = ("UTF8", "SQL_ASCII")  # The second stores any bytes.

_SELECT_QUEUE_DROPS = """
    SELECT 'DROP FUNCTION IF EXISTS ' || oid::regprocedure || ' CASCADE' FROM pg_proc
    WHERE pronamespace = 'hellig'::regnamespace
        AND proname ~ '^procrastinate_|^(enter_queue|exchange_jobs|reap_jobs)$'
    UNION ALL
    SELECT format('DROP %s IF EXISTS %I CASCADE',
        CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'TYPE' END, typname)
    FROM pg_type LEFT JOIN pg_class ON pg_class.oid = typrelid
    WHERE typnamespace = 'hellig'::regnamespace AND typname ~ '^procrastinate_'
"""


def prepare(server: Server, fill: Callable[[PostgresConnection], None] | None = None) -> None:
    """Create or migrate the store, and `fill` it, in one transaction.

    Replicas that start together queue here.
    """

    def migrate(connection: PostgresConnection) -> None:
        connection.session.response_timeout = None
        connection.run_script(
            "SET LOCAL statement_timeout = 0;"
            "SET LOCAL idle_in_transaction_session_timeout = '60s';"
            "SELECT pg_advisory_xact_lock(hashtext('hellig'), hashtext('migration'))",
        )
        if (version := _read_format(connection, server.name)) == 0:
            _create_schema(connection)
        elif version == 1:
            format1_postgres.prepare_migration(connection, server.name)
            format1.migrate(connection, server.name, lambda: _create_schema(connection))
        if version != FORMAT:
            connection.execute("UPDATE hellig_format SET version = ?", FORMAT)
        if fill:
            fill(connection)

    with _connect(server) as connection:
        connection.run(migrate)


def read_format(server: Server) -> int:
    """Return the store's format, 0 if it is new, changing nothing. Refuse what `prepare` would."""
    with _connect(server) as connection:
        try:
            return _read_format(connection, server.name)
        finally:
            connection.roll_back()


def _create_schema(connection: PostgresConnection) -> None:
    replace_queue_schema(connection)
    connection.run_script(read_schema("postgres"))


def replace_queue_schema(connection: PostgresConnection) -> None:
    """Drop any Procrastinate schema with its jobs and workers, and create the current one.

    Call it in the migration's transaction, before deferring jobs. It also drops format 1's
    functions, index and trigger settings.
    """
    drops = [statement for (statement,) in connection.execute(_SELECT_QUEUE_DROPS)]
    connection.run_script(";".join([*drops, SchemaManager.get_schema()]))


@contextlib.contextmanager
def _connect(server: Server) -> Iterator[PostgresConnection]:
    try:
        _refuse_transaction_pooler(server)
        with contextlib.closing(server.connect()) as session:
            yield PostgresConnection(session)
    except (psycopg.Error, StoreError, InvalidValueError) as error:
        raise ConfigError(
            f"Cannot use {server.name} as the store: "
            f"{describe_error(error).removeprefix('PostgreSQL: ')}. Check that PostgreSQL is "
            "running, that the URL is right, and that its user may create a schema in that "
            "database."
        ) from None


def _refuse_transaction_pooler(server: Server) -> None:
    """Two clients must each keep a backend of their own. This leaves no state in a shared one."""
    with (
        psycopg.connect(server.conninfo, autocommit=True, prepare_threshold=None) as first,
        psycopg.connect(server.conninfo, autocommit=True, prepare_threshold=None) as second,
    ):
        clients = first, first, second, second, first, second
        backends = [client.execute("SELECT pg_backend_pid()").fetchone() for client in clients]
    if len(set(backends)) != 2 or len(set(zip(clients, backends, strict=True))) != 2:
        raise ConfigError(
            f"{server.name} is a pooler in transaction mode, which breaks Hellig's session locks "
            "and settings. Connect to PostgreSQL directly, or set pool_mode = session."
        )


def _read_format(connection: PostgresConnection, name: str) -> int:
    """Return the store's format. If the store is new, create its schema and return 0."""
    info = connection.session.info
    if info.server_version < _MIN_SERVER_VERSION * 10_000:
        raise ConfigError(
            f"{name} is too old. Hellig needs PostgreSQL {_MIN_SERVER_VERSION} or later."
        )
    if (encoding := info.parameter_status("server_encoding")) not in _ENCODINGS:
        raise ConfigError(
            f"{name} has the encoding {encoding}, which cannot hold every message. "
            "Make a database with: createdb --encoding=UTF8 --template=template0 NAME"
        )
    rows = connection.execute(
        "SELECT relname FROM pg_namespace n LEFT JOIN pg_class ON relnamespace = n.oid "
        "WHERE nspname = 'hellig'"
    )
    if ("hellig_format",) in rows:
        version: int = connection.execute("SELECT max(version) FROM hellig.hellig_format")[0][0]
        refuse_newer(name, version)
        return version
    if any(table for (table,) in rows):
        raise ConfigError(
            f"The schema `hellig` in {name} holds another program's tables, and was left "
            "untouched. Set HELLIG_STORE to another database."
        )
    if not rows:  # A user who may not create a schema can be given an empty one.
        connection.execute("CREATE SCHEMA hellig")
    connection.execute("CREATE TABLE hellig_format AS SELECT 0 AS version")
    return 0
