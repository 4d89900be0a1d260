"""Filling an audit log, and changing it as someone with the run of the database could."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import delete, select, text, update

from cadnode.settings.schema import Settings
from cadnode.store import audit
from cadnode.store.audit_reading import entries
from cadnode.store.site import open_site
from cadnode.store.tables import AuditEntry


def settings_in(folder, postgres=None, **tables):
    node = {"database_url": postgres.database()} if postgres else {}
    return Settings.model_validate({"node": node} | tables, context={"folder": folder})


def site_in(folder, postgres=None, **tables):
    settings = settings_in(folder, postgres, **tables)
    if not postgres and not (data := settings.node.data_dir).exists():
        data.mkdir(parents=True)
        (data / "cadnode.db").write_bytes(_empty_database())
    return open_site(settings)


@cache
def _empty_database():
    """Migrating takes longer than most tests."""
    with TemporaryDirectory() as folder:
        with open_site(settings_in(Path(folder))):
            pass
        return Path(folder, "data", "cadnode.db").read_bytes()


def fill(site, count):
    """As `audit.record` would, but in one statement."""
    with site.db.write() as session:
        audit.record(session, "test.done", study_uid="1.2.3", reason="why", number=1)
        last = select(AuditEntry.__table__).order_by(AuditEntry.seq.desc()).limit(1)
        row, rows = dict(session.execute(last).mappings().one()), []
        stem = row["key"]
        for seq in range(row["seq"] + 1, row["seq"] + count):
            rows.append(row := row | {"seq": seq, "key": f"{stem}:{seq:09}", "previous_hash": row["hash"]})
            row["hash"] = audit.entry_hash(row)
        if rows:
            session.execute(AuditEntry.__table__.insert(), rows)


@contextmanager
def unguarded(site):
    """A transaction in which the log is no longer append-only."""
    with site.db.write() as session:
        for name in ("no_update", "no_delete") if site.db.is_sqlite else ("append_only ON audit_log",):
            session.execute(text(f"DROP TRIGGER IF EXISTS audit_log_{name}"))
        yield session


def edit(site, at, **fields):
    with unguarded(site) as session:
        session.execute(update(AuditEntry).where(AuditEntry.seq == at).values(**fields))


def remove(site, first, last=10**9):
    with unguarded(site) as session:
        session.execute(delete(AuditEntry).where(AuditEntry.seq.between(first, last)))


def rebuild(site):
    """Number and hash every entry anew, so that the chain is flawless in itself."""
    rows, previous = list(entries(site.db)), audit.GENESIS
    for seq, row in enumerate(rows, 1):
        row |= {"seq": seq, "previous_hash": previous}
        row["hash"] = previous = audit.entry_hash(row)
    with unguarded(site) as session:
        session.execute(delete(AuditEntry))
        session.execute(AuditEntry.__table__.insert(), rows)
