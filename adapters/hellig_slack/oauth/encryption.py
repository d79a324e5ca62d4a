"""Derives Fernet keys from `HELLIG_ENCRYPTION_KEY`."""

from base64 import urlsafe_b64encode
from collections.abc import Iterable

from cryptography.fernet import Fernet, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


def create_cipher(keys: Iterable[str], purpose: str) -> MultiFernet:
    """Return a cipher that encrypts with the first of `keys`, and rejects other purposes' data."""
    derived_keys = (HKDF(SHA256(), 32, None, purpose.encode()).derive(key.encode()) for key in keys)
    return MultiFernet(Fernet(urlsafe_b64encode(key)) for key in derived_keys)
