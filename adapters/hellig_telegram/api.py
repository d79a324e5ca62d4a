"""The Bot API as the rest of the adapter sees it, whichever client carries the requests."""

from typing import Any, Protocol

type Json = dict[str, Any]

CALL_TIMEOUT = 30.0
FILE_TIMEOUT = 300.0


class BotApi(Protocol):
    """Each method makes one attempt, and raises what `errors.classify_response` returns."""

    async def call(self, method: str, params: Json, timeout: float = CALL_TIMEOUT) -> Any:
        """Return the `result` of `method` as plain JSON data."""

    async def fetch_file(self, file_path: str, max_bytes: int) -> bytes: ...
