"""The audit log as a file: JSON lines, which are exact, or CSV, which is safe in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from cadnode.store.audit import HASHED_FIELDS
from cadnode.store.database import Database
from cadnode.store.site import Site
from cadnode.store.tables import AuditEntry

Format = Literal["csv", "jsonl"]
COLUMNS = (*HASHED_FIELDS, "hash")
_PAGE = 1000
# A spreadsheet set to another separator starts a cell after a semicolon, tab or line break, quoted or not.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@－＝＋＠])""")


def entries(db: Database, *conditions: ColumnElement[bool]) -> Iterator[dict[str, Any]]:
    """Entries in order. Each page is a transaction of its own, so a slow reader holds nothing up."""
    page = query = select(AuditEntry.__table__).where(*conditions).order_by(AuditEntry.seq).limit(_PAGE)
    while True:
        with db.read() as session:
            result = session.connection().execute(page)
            names, rows = list(result.keys()), result.all()
        yield from (dict(zip(names, row, strict=True)) for row in rows)
        if len(rows) < _PAGE:
            return
        page = query.where(AuditEntry.seq > rows[-1].seq)


def export_log(
    site: Site, file_format: Format, actor: str, *, study_uid: str | None = None, reason: str | None = None
) -> Iterator[str]:
    """Audit the export at once, and return its lines, which end with that entry."""
    site.record("audit.exported", actor=actor, study_uid=study_uid, reason=reason, format=file_format)
    with site.db.read() as session:
        conditions = [AuditEntry.seq <= session.scalar(select(func.max(AuditEntry.seq)))]
    if study_uid:
        conditions.append(AuditEntry.study_uid == study_uid)
    rows = entries(site.db, *conditions)
    return _csv(rows) if file_format == "csv" else (json.dumps(row) + "\n" for row in rows)


def _csv(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for row in rows:
        line = io.StringIO()
        cells = ("" if row[name] is None else str(row[name]) for name in COLUMNS)
        csv.writer(line).writerow(_FORMULA.sub("'", cell) for cell in cells)
        yield line.getvalue()
