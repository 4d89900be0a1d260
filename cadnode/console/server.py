"""The console as a service of the node."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.workflow.node import RunningNode


@contextmanager
def serve_console(node: RunningNode) -> Iterator[None]:
    yield
