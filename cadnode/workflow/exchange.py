"""The other ways in: STOW-RS, and storage commitment for senders."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.workflow.node import RunningNode


@contextmanager
def serve_exchange(node: RunningNode) -> Iterator[None]:
    yield
