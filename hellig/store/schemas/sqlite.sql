-- Format 2. Times are Unix seconds. A `data` column holds a MessagePack record of hellig.state,
-- and the other columns of its row repeat what must be searchable.

-- A thread that has work, has an open question, is held by a run, or is a known DM or channel.
CREATE TABLE threads (
    key TEXT PRIMARY KEY,  -- The canonical chat id, "|", and a name for the thread.
    data BLOB NOT NULL,
    generation INTEGER NOT NULL,
    unsent_count INTEGER NOT NULL,
    unsent_since REAL,
    due REAL,
    active_at INTEGER NOT NULL,
    asked TEXT NOT NULL  -- Who may answer in the open chat; '*' for several people.
);
CREATE INDEX threads_due ON threads (due, key) WHERE due IS NOT NULL;
CREATE INDEX threads_active ON threads (active_at, key);
CREATE INDEX threads_asked ON threads (asked, key) WHERE asked <> '';

-- The part of a thread's queues that is not in its row.
CREATE TABLE queue_items (
    thread_key TEXT NOT NULL,
    queue TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (thread_key, queue, sequence)
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    data BLOB NOT NULL,
    due REAL,
    status TEXT NOT NULL,
    chat TEXT NOT NULL,
    flow TEXT NOT NULL,
    starter TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL
);
CREATE INDEX runs_due ON runs (due, id) WHERE due IS NOT NULL;
CREATE INDEX runs_status ON runs (status, started_at);
-- Sorting by `started_at + 0` selects one of these, where a planner might scan runs_status instead.
CREATE INDEX runs_chat ON runs (chat, status, (started_at + 0));
CREATE INDEX runs_starter ON runs (starter, status, (started_at + 0));
CREATE INDEX runs_flow ON runs (flow, status, (started_at + 0)) WHERE ended_at IS NOT NULL;

-- One row per run and commit: a list of entries, of which the first has this sequence number.
CREATE TABLE journal (
    run_id TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (run_id, sequence)
);

-- What a run began with: its program and the chat's variables.
CREATE TABLE programs (
    run_id TEXT PRIMARY KEY,
    data BLOB NOT NULL,
    chat TEXT NOT NULL,
    shared_snapshot TEXT NOT NULL,
    own_snapshot TEXT NOT NULL
);
CREATE INDEX programs_snapshots ON programs (chat) WHERE shared_snapshot <> '' OR own_snapshot <> '';

-- The other chats that a run has opened, which `hellig forget` must reach.
CREATE TABLE run_chats (
    chat TEXT NOT NULL,
    run_id TEXT NOT NULL,
    run_chat TEXT NOT NULL,
    PRIMARY KEY (chat, run_id)
) WITHOUT ROWID;

-- A chat's variables. `owner` is a person id, or '' for those that the whole chat shares.
CREATE TABLE sessions (
    chat TEXT NOT NULL,
    owner TEXT NOT NULL,
    data BLOB NOT NULL,
    snapshot_id TEXT NOT NULL,
    PRIMARY KEY (chat, owner)
);

CREATE TABLE scope_snapshots (
    chat TEXT NOT NULL,
    id TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (chat, id)
);

-- A chat's history, which outlasts the rows of its runs.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    chat TEXT NOT NULL,
    thread_key TEXT NOT NULL,
    run_id TEXT NOT NULL,
    status TEXT NOT NULL,
    starter TEXT NOT NULL,
    at REAL NOT NULL,
    transcript BLOB NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX turns_starter ON turns (chat, starter, id);
CREATE INDEX turns_thread ON turns (thread_key, id);

-- The thread key of each message id and `question:ID`, and the platform's id of each `post:KEY`.
CREATE TABLE routes (
    chat TEXT NOT NULL,
    id TEXT NOT NULL,
    value TEXT NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (chat, id)
) WITHOUT ROWID;

-- What must happen once: a start, a signal, a tool inside an agent, or a notice to a stranger.
CREATE TABLE idempotency_keys (
    chat TEXT NOT NULL,
    id TEXT NOT NULL,
    value TEXT NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (chat, id)
) WITHOUT ROWID;

-- A chat that changed its id keeps its first one as the key to its data.
CREATE TABLE chat_aliases (
    chat TEXT PRIMARY KEY,
    canonical_chat TEXT NOT NULL,
    keeps_ids INTEGER NOT NULL
);

-- `topic` is a signal's name, a space, and its key.
CREATE TABLE signals (
    id INTEGER PRIMARY KEY,
    value BLOB NOT NULL,
    at REAL NOT NULL,
    topic TEXT NOT NULL
);
CREATE INDEX signals_topic ON signals (topic, id);

CREATE TABLE signal_waits (
    topic TEXT NOT NULL,
    run_key TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (topic, run_key)
) WITHOUT ROWID;

CREATE TABLE files (
    id TEXT PRIMARY KEY,  -- The file's id, a space, and the chat that owns this copy.
    chat TEXT NOT NULL,
    checked REAL NOT NULL,
    data BLOB NOT NULL
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    chat TEXT NOT NULL,
    run TEXT NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_run ON audit (run, id);

CREATE TABLE token_usage (
    person TEXT NOT NULL,
    day INTEGER NOT NULL,
    run TEXT NOT NULL,
    chat TEXT NOT NULL,
    used INTEGER NOT NULL,
    PRIMARY KEY (person, day, run)
) WITHOUT ROWID;

-- `slot NAME INTERVAL`: when a rate's bucket is empty. `hold NAME`: the end of a Retry-After.
CREATE TABLE rate_limits (name TEXT PRIMARY KEY, expires_at REAL NOT NULL) WITHOUT ROWID;

-- `connections PLATFORM`, `signals`, and when each `schedule FLOW CRON TZ` last fired.
CREATE TABLE counters (name TEXT PRIMARY KEY, value REAL NOT NULL) WITHOUT ROWID;

CREATE TABLE adapter_state (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- Rows that would not load, and steps that kept crashing. Only `hellig forget` deletes them.
CREATE TABLE set_aside (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    chat TEXT NOT NULL,
    origin TEXT NOT NULL,
    data BLOB
);

-- On PostgreSQL, jobs are Procrastinate's. `keys` is a MessagePack list of strings.
CREATE TABLE jobs (id INTEGER PRIMARY KEY, keys BLOB NOT NULL);
