"""Checking the audit log."""

from dataclasses import dataclass

from sqlalchemy import select

from cadnode.store.audit import GENESIS, entry_hash
from cadnode.store.site import Site
from cadnode.store.tables import AuditEntry


@dataclass(frozen=True)
class Verdict:
    entries: int
    problems: list[str]


def verify(site: Site) -> Verdict:
    count, previous, problems = 0, GENESIS, []
    query = select(AuditEntry.__table__).order_by(AuditEntry.seq).execution_options(yield_per=1000)
    with site.db.read() as session:
        for entry in session.execute(query).mappings():
            if entry["previous_hash"] != previous or entry_hash(dict(entry)) != entry["hash"]:
                problems.append(f"the chain breaks at entry {entry['seq']}")
            count, previous = count + 1, entry["hash"]
    return Verdict(count, problems)
