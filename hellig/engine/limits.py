"""Every limit that the engine enforces. The guarantees page lists them."""

MINUTE, HOUR, DAY = 60, 3600, 86400
MB = 1_000_000

MESSAGES_PER_MINUTE = 120  # Per person.
QUEUED_MESSAGES = 500  # Per thread.
STEPS_PER_RUN = 10_000
POSTS_PER_RUN = 2_000
STEPS_PER_PYTHON_RUN = 50_000  # Posts and edits included.
CLEANUP_STEPS = 1_000  # What a Python flow may add after it reaches a limit.
OPEN_STEPS = 5_000  # Per run.
UNREAD_MESSAGES = 10_000  # Per thread, for `receive_message`.
EARLY_DM_MESSAGES = 100  # Per run, from before its first `receive_message` in a DM.
STORED_SIGNALS = 1_000_000

VALUE_BYTES = 1 * MB
FILE_BYTES = 20 * MB
SCOPE_VARIABLES = 1_000
SCOPE_BYTES = 4 * MB
RUN_BYTES = 32 * MB
POST_CHARACTERS = 1 * MB
CHUNKS_PER_POST = 10

TOOL_SECONDS = 15 * MINUTE
MODEL_SECONDS = 10 * MINUTE
ROLE_SECONDS = 30.0  # For a role's function or groups.
QUESTION_SECONDS = 30 * DAY
SEND_SECONDS = 3 * DAY  # How long a post is retried.
CRASHES = 3
BLOCKED_FLOW_SECONDS = 5  # How long a Python flow may run without awaiting a step.
RETRY_SECONDS = 7 * DAY  # How long a failed run can be retried.
ENDED_RUN_SECONDS = 30 * DAY  # How long an ended run and its journal are kept.
STORE_GRACE_SECONDS = 60  # How long a stopping bot tries to store what it holds.

ROUTE_SECONDS = 35 * DAY  # How long a message's id is remembered.
START_KEY_SECONDS = 400 * DAY
KNOWN_DM_SECONDS = 90 * DAY
