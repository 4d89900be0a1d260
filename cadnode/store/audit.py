"""Extending the audit log: append-only, each entry hashed together with the one before."""

import hashlib
import json
import uuid
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from cadnode.store.tables import AuditEntry, now, storable

GENESIS = "0" * 64
HASHED_FIELDS = ("seq", "key", "time", "actor", "action", "study_uid", "reason", "details", "previous_hash")
SYSTEM = "cadnode"
"""The actor of what the node does by itself. Others are dicom:AE_TITLE, user:NAME and shell:LOGIN."""


def entry_hash(fields: dict[str, Any]) -> str:
    """SHA-256 of the fields as a compact ASCII JSON array. Stored logs depend on this: never change it."""
    text = json.dumps([fields[name] for name in HASHED_FIELDS], separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def record(
    session: Session,
    action: str,
    /,
    *,
    actor: str = SYSTEM,
    key: str | None = None,
    study_uid: str | None = None,
    reason: str | None = None,
    **details: Any,
) -> None:
    """Add an entry in the write transaction of the change that it records.

    A step that may be repeated gives a `key`, and then adds nothing the second time. A change
    gives `old` and `new` among its details. No patient's name, ID or birth date belongs here.
    """
    key = storable(f"{action}:{key}") if key else None
    if key and session.scalar(select(AuditEntry.seq).where(AuditEntry.key == key)):
        return
    last = session.execute(select(AuditEntry.seq, AuditEntry.hash).order_by(AuditEntry.seq.desc()).limit(1))
    seq, previous_hash = last.first() or (0, GENESIS)
    fields = {
        "seq": seq + 1,
        "key": key or f"{action}:{uuid.uuid4().hex}",
        "time": now().isoformat(timespec="microseconds"),
        "actor": storable(actor),
        "action": action,
        "study_uid": study_uid and storable(study_uid),
        "reason": reason and storable(reason),
        "details": json.dumps(details, sort_keys=True, separators=(",", ":"), default=str),
        "previous_hash": previous_hash,
    }
    session.connection().execute(insert(AuditEntry), {**fields, "hash": entry_hash(fields)})
