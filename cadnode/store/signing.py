"""Extending the checkpoints over new entries, but only over entries that continue what was signed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cadnode.store.audit import GENESIS
from cadnode.store.audit_reading import entries, first_entry, is_intact, last_seq
from cadnode.store.checkpoints import BLOCK, MARK, BrokenSeal, Checkpoint, Checkpoints, block_end
from cadnode.store.locks import locked
from cadnode.store.site import Site
from cadnode.store.tables import AuditEntry

_LOCK_SECONDS = 5


def was_signed(site: Site) -> bool:
    """Whether there must be checkpoints. The first is written before a node's first entry."""
    store = Checkpoints(site.settings)
    if store.latest.exists() or store.files():
        return True
    if not last_seq(site.db):
        return False
    return store.key_path.exists() or first_entry(site.db, AuditEntry.action == "node.started") is not None


def standing_tip(site: Site) -> Checkpoint:
    """The furthest checkpoint. Raises BrokenSeal unless the log still holds the entry that it signed."""
    store = Checkpoints(site.settings)
    tip = store.tip(store.key().public_key())
    entry = first_entry(site.db, AuditEntry.seq == tip.last)
    if tip.last and (entry is None or entry["hash"] != tip.hash):
        raise BrokenSeal(f"the log no longer holds entry {tip.last} as it was signed at {tip.time}")
    return tip


def seal(site: Site) -> Checkpoint:
    """Sign up to the log's end. Raises BrokenSeal, Busy or OSError."""
    with signing(site) as store:
        if not was_signed(site):
            _begin(store)
        return _extend(site, store, standing_tip(site), strict=True)


def reseal(site: Site, actor: str, reason: str, problems: list[str]) -> None:
    """Accept the log as it is now, on the record. An entry that fails its own hash goes on failing."""
    with signing(site) as store:
        old = superseded(store)
        store.make_key()
        store.key()  # a key that is of no use must show before anything changes
        site.record("audit.resealed", actor=actor, reason=reason, problems=problems, superseded=old)
        store.set_aside()
        _extend(site, store, _begin(store), strict=False)


def superseded(store: Checkpoints) -> dict[str, Any] | None:
    """How far the checkpoints that are about to be set aside went, if that can be told."""
    with suppress(BrokenSeal):
        return store.tip(store.key().public_key()).model_dump(include={"last", "hash", "time"})
    return None


@contextmanager
def signing(site: Site) -> Iterator[Checkpoints]:
    store = Checkpoints(site.settings)
    store.folder.mkdir(parents=True, exist_ok=True)
    with locked(store.lock, _LOCK_SECONDS):
        yield store


def _begin(store: Checkpoints) -> Checkpoint:
    store.make_key()
    store.write(store.latest, origin := Checkpoint.sign(store.key(), 0, GENESIS, ""))
    return origin


def _extend(site: Site, store: Checkpoints, tip: Checkpoint, *, strict: bool) -> Checkpoint:
    key, last, last_hash = store.key(), tip.last, tip.hash
    marks = tip.marks if last % BLOCK else ""
    for entry in entries(site.db, AuditEntry.seq > last, AuditEntry.seq <= last_seq(site.db)):
        if strict and not (
            (entry["seq"], entry["previous_hash"]) == (last + 1, last_hash) and is_intact(entry)
        ):
            raise BrokenSeal(f"the chain breaks at entry {last + 1}")
        while last < entry["seq"]:  # more than once only over missing entries
            last += 1
            last_hash = str(entry["hash"]) if last == entry["seq"] else GENESIS
            marks += last_hash[:MARK].ljust(MARK)
            if last == block_end(last):
                store.write(store.block(last), Checkpoint.sign(key, last, last_hash, marks))
                marks = ""
    if last > tip.last:
        store.write(store.latest, tip := Checkpoint.sign(key, last, last_hash, marks))
    return tip
