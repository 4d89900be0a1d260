"""Reading the audit log in constant memory, while it grows."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, func, select

from cadnode.store.audit import entry_hash
from cadnode.store.database import Database
from cadnode.store.tables import AuditEntry

Entry = dict[str, Any]
_PAGE = 1000


def entries(db: Database, *conditions: ColumnElement[bool], page_size: int = _PAGE) -> Iterator[Entry]:
    """Entries in order. Each page is a transaction of its own, so a slow reader holds nothing up."""
    page = query = select(AuditEntry.__table__).where(*conditions).order_by(AuditEntry.seq).limit(page_size)
    while True:
        with db.read() as session:
            result = session.connection().execute(page)
            names, rows = list(result.keys()), result.all()
        yield from (dict(zip(names, row, strict=True)) for row in rows)
        if len(rows) < page_size:
            return
        page = query.where(AuditEntry.seq > rows[-1].seq)


def first_entry(db: Database, *conditions: ColumnElement[bool]) -> Entry | None:
    return next(entries(db, *conditions, page_size=1), None)


def last_seq(db: Database) -> int:
    with db.read() as session:
        return session.scalar(select(func.max(AuditEntry.seq))) or 0


def is_intact(entry: Entry) -> bool:
    try:
        return bool(entry_hash(entry) == entry["hash"])
    except TypeError:  # SQLite lets an editor put bytes into a text column
        return False
