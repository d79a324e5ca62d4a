"""What only PostgreSQL needs before `format1.migrate`."""

import time

from hellig.store.base import Connection
from hellig.store.migrations.format1 import create_live_process_error

# A format-1 replica whose heartbeat is older than 6 seconds has given up its jobs.
_SELECT_HEARTBEAT = (
    "SELECT max(last_heartbeat) FROM procrastinate_workers "
    "WHERE abs(date_part('epoch', clock_timestamp() - last_heartbeat)) < 6"
)
_SELECT_CONNECTIONS = (
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
    "AND application_name = 'hellig replica' AND pid <> pg_backend_pid()"
)
_CLOSE_SECONDS = 1  # For the server to notice that a replica has exited.

# Renaming a table keeps the names of its index and sequence, which format 2 uses again.
_SELECT_REUSED_NAMES = (
    "SELECT relname::text FROM pg_class WHERE relnamespace = 'hellig'::regnamespace AND relname ~ "
    "'^(threads|programs|sessions|turns|files|audit|counters|set_aside)_(pkey|id_seq)$'"
)


def prepare_migration(connection: Connection, location: str) -> None:
    """Refuse a live format-1 replica, then free the names that format 2 needs.

    The caller holds the migration lock, which a format-1 replica needs in order to start.
    """
    started_at = time.monotonic()
    [(first_heartbeat,)] = connection.execute(_SELECT_HEARTBEAT)
    while True:
        connection.execute("SELECT FROM pg_stat_clear_snapshot()")
        is_connected = bool(connection.execute(_SELECT_CONNECTIONS))
        [(heartbeat,)] = connection.execute(_SELECT_HEARTBEAT)
        if not (is_connected or heartbeat):
            break
        # A replica that was just stopped leaves a recent heartbeat, but it does not advance.
        is_beating = heartbeat and heartbeat != first_heartbeat
        if is_beating or (is_connected and time.monotonic() - started_at > _CLOSE_SECONDS):
            raise create_live_process_error(location)
        time.sleep(0.1)
    for (name,) in connection.execute(_SELECT_REUSED_NAMES):
        connection.execute(f"ALTER TABLE {name} RENAME TO format1_{name}")
