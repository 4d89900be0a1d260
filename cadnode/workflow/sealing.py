"""Signed checkpoints, kept up while the node runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.store.site import Site


@contextmanager
def keep_checkpoints(site: Site) -> Iterator[None]:
    yield
