"""Passwords, kept as Argon2id hashes, and the hashes of random secrets."""

import hashlib
import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from cadnode.workflow.actions import ActionError

SHORTEST, LONGEST = 12, 256
_hasher = PasswordHasher()
_few_at_once = threading.Semaphore(2)  # each takes 64 MB


def hash_password(password: str, name: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise ActionError(f"A password has {SHORTEST} to {LONGEST} characters. A few words will do.")
    if len(set(password)) < 5 or len(password.lower().replace(name, "")) < SHORTEST // 2:
        raise ActionError("This password is too easy to guess.")
    with _few_at_once:
        return _hasher.hash(_bytes(password))


def matches(stored: str | None, password: str) -> bool:
    """Takes as long for a user who does not exist, so that the time gives no names away."""
    with _few_at_once:
        try:
            return _hasher.verify(stored or _decoy(), _bytes(password))
        except (VerificationError, InvalidHashError):
            return False


def secret_hash(secret: str) -> str:
    """A random secret of 256 bits needs no slow hash."""
    return hashlib.sha256(_bytes(secret)).hexdigest()


def _bytes(text: str) -> bytes:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", text).encode(errors="replace")


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes(32))
