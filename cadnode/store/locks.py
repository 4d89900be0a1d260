"""Locks on files, which hold across the nodes that share a folder and end with their process."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Busy(Exception):
    """Another process or thread holds the lock."""


@contextmanager
def locked(path: Path, seconds: float = 0, *, shared: bool = False) -> Iterator[None]:
    """Wait at most `seconds`, since the holder may be frozen."""
    deadline = time.monotonic() + seconds
    with path.open("a+") as file:
        while True:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Busy(f"another process holds {path}") from None
                time.sleep(0.01)
        yield
