"""An agent's state as a storable value: compressed, without credentials, a File if it is large."""

import functools
import hashlib
import json
import zlib
from collections.abc import Iterator

from hellig.secrets import list_secrets
from hellig.values import File

_MAX_INLINE_BYTES = 200_000
_REFERENCE_PREFIX = b"hlg~"


def compress_state(state: bytes) -> bytes:
    """Replace each credential with a reference to it, then compress."""
    for secret in _iterate_secret_encodings():
        if secret in state:
            state = state.replace(secret, _compute_reference(secret))
    return zlib.compress(state)


def decompress_state(compressed: bytes) -> bytes:
    """Restore the state, with each credential that this process still has."""
    state = zlib.decompress(compressed)
    if _REFERENCE_PREFIX in state:
        for secret in _iterate_secret_encodings():
            state = state.replace(_compute_reference(secret), secret)
    return state


def dump_state(state: bytes) -> bytes | File:
    compressed = compress_state(state)
    return compressed if len(compressed) <= _MAX_INLINE_BYTES else File("agent-state", compressed)


def load_state(stored: bytes | File) -> bytes:
    return decompress_state(stored.read() if isinstance(stored, File) else stored)


def _iterate_secret_encodings() -> Iterator[bytes]:
    """Yield each credential as it is, in JSON, and in JSON within JSON, as tool arguments are."""
    for secret in list_secrets():
        forms = [secret]
        for _ in range(2):
            forms += [
                json.dumps(form, ensure_ascii=is_ascii)[1:-1]
                for form in forms
                for is_ascii in (True, False)
            ]
        # Longest first: an escaped form may contain the plain one.
        for form in sorted(set(forms), key=len, reverse=True):
            yield form.encode(errors="replace")


@functools.cache
def _compute_reference(secret: bytes) -> bytes:
    """Return a slow hash as long as `secret`, so that length-prefixed formats stay valid."""
    key = hashlib.pbkdf2_hmac("sha256", secret, b"hellig agent state", 100_000)
    return (_REFERENCE_PREFIX + hashlib.shake_256(key).hexdigest(len(secret)).encode())[
        : len(secret)
    ]
