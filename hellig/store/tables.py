"""The tables that are read and written by key, in bulk. The migrations create them."""

from collections.abc import Sequence


class Table:
    """Each argument lists `name:type` pairs, with PostgreSQL's types."""

    def __init__(self, name: str, key: str, unindexed: str, indexed: str = "") -> None:
        self.name = name
        self.types = dict(pair.split(":") for pair in f"{key} {unindexed} {indexed}".split())
        self.columns: Sequence[str] = tuple(self.types)
        self.key = self.columns[: len(key.split())]
        self.unindexed = self.columns[len(self.key) :][: len(unindexed.split())]
        self.data_index = self.columns.index("data") if "data" in self.types else None


THREADS = Table(
    "threads",
    "key:text",
    "data:bytea generation:int8 unsent_count:int8 unsent_since:float8",
    "due:float8 active_at:int8 asked:text",
)
RUNS = Table(
    "runs",
    "id:text",
    "data:bytea",
    "due:float8 status:text chat:text flow:text starter:text started_at:float8 ended_at:float8",
)
JOURNAL = Table("journal", "run_id:text sequence:int8", "data:bytea")
PROGRAMS = Table(
    "programs", "run_id:text", "data:bytea", "chat:text shared_snapshot:text own_snapshot:text"
)
RUN_CHATS = Table("run_chats", "chat:text run_id:text", "run_chat:text")
SESSIONS = Table("sessions", "chat:text owner:text", "data:bytea snapshot_id:text")
SCOPE_SNAPSHOTS = Table("scope_snapshots", "chat:text id:text", "data:bytea")
QUEUE_ITEMS = Table("queue_items", "thread_key:text queue:text sequence:int8", "data:bytea")
ROUTES = Table("routes", "chat:text id:text", "value:text expires_at:float8")
IDEMPOTENCY_KEYS = Table("idempotency_keys", "chat:text id:text", "value:text expires_at:float8")
CHAT_ALIASES = Table("chat_aliases", "chat:text", "canonical_chat:text keeps_ids:int8")
SIGNALS = Table("signals", "id:int8", "value:bytea at:float8", "topic:text")
SIGNAL_WAITS = Table("signal_waits", "topic:text run_key:text", "at:float8")
RATE_LIMITS = Table("rate_limits", "name:text", "expires_at:float8")
COUNTERS = Table("counters", "name:text", "value:float8")
ADAPTER_STATE = Table("adapter_state", "name:text", "value:bytea")

# These have no key: the database numbers their rows.
TURNS = Table(
    "turns",
    "",
    "chat:text thread_key:text run_id:text status:text starter:text at:float8 "
    "transcript:bytea data:bytea",
)
AUDIT = Table(
    "audit", "", "at:float8 chat:text run:text event:text person:text name:text detail:text"
)
SET_ASIDE = Table("set_aside", "", "at:float8 chat:text origin:text data:bytea")
