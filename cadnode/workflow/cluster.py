"""Nodes that share a database watch each other's heartbeats, and take over from one that has died."""

import fcntl
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import delete, select

from cadnode.settings.loading import SettingsError
from cadnode.store import audit
from cadnode.store.site import Site
from cadnode.store.tables import Heartbeat, now

log = logging.getLogger(__name__)


@contextmanager
def claim_name(site: Site) -> Iterator[None]:
    """Two live nodes under one name would each resume the other's work and clear its files."""
    node = site.settings.node
    with (site.spool.scratch.parent / f"{node.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(
                f"node.name: a node called {node.name!r} already runs on {node.data_dir}. "
                "Stop it, or give each node of a cluster its own name."
            ) from None
        yield


class Watch:
    """Judges by its own clock how long a heartbeat has stood still, so the nodes' clocks may differ."""

    def __init__(self, site: Site, recover: Callable[[str], object]) -> None:
        self._site, self._recover = site, recover
        self._first_seen: dict[tuple[str, datetime], float] = {}

    @property
    def nodes(self) -> int:
        """How many seem to be alive, this one included."""
        return 1 + len(self._first_seen)

    def beat(self) -> None:
        node = self._site.settings.node
        # If the database is away, nobody can beat: the count starts again when it is back.
        before, self._first_seen = self._first_seen, {}
        with self._site.db.write() as session:
            session.merge(Heartbeat(node=node.name, seen_at=now()))
            others = session.scalars(select(Heartbeat).where(Heartbeat.node != node.name))
            beats = [(other.node, other.seen_at) for other in others]
        clock = time.monotonic()
        self._first_seen = {beat: before.get(beat, clock) for beat in beats}
        for (name, seen_at), since in self._first_seen.items():
            if clock - since > node.takeover_seconds:
                self._take_over(name, seen_at)

    def _take_over(self, name: str, seen_at: datetime) -> None:
        log.warning("Node %r is silent; taking over its work", name)
        self._recover(name)
        with self._site.db.write() as session:
            session.execute(delete(Heartbeat).where(Heartbeat.node == name, Heartbeat.seen_at == seen_at))
            by = self._site.settings.node.name
            audit.record(session, "node.taken_over", key=f"{name}:{seen_at}", node=name, by=by)
