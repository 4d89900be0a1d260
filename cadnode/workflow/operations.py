"""What runs beside the work: monitoring, retention and audit messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.workflow.node import RunningNode


@contextmanager
def serve_operations(node: RunningNode) -> Iterator[None]:
    yield
