"""Slowing the guessing of passwords, by name and by address, on all nodes together."""

from datetime import timedelta

from sqlalchemy import delete
from sqlalchemy.orm import Session

from cadnode.console.access.passwords import secret_hash
from cadnode.store.tables import now
from cadnode.store.trial_tables import Throttle

FREE_BY_NAME = 5
FREE_BY_ADDRESS = 50  # a proxy may give a whole hospital one address
_FIRST_WAIT, _LONGEST_WAIT = 30, 900
_FORGOTTEN_AFTER = timedelta(hours=1)


class Throttled(Exception):
    def __init__(self, seconds: int) -> None:
        wait = f"{seconds} seconds" if seconds < 120 else f"{-(-seconds // 60)} minutes"
        super().__init__(f"Too many failed attempts. Try again in {wait}.")
        self.seconds = seconds


def attempt(session: Session, name: str, address: str) -> bool:
    """Count an attempt as failed before it is judged, so that a burst gains nothing.

    Raises Throttled. Returns whether the next attempt has to wait, should this one fail.
    """
    session.execute(delete(Throttle).where(Throttle.failed_at < now() - _FORGOTTEN_AFTER))
    last = False
    for key, free in ((_name_key(name), FREE_BY_NAME), (f"address:{address}", FREE_BY_ADDRESS)):
        row = session.get(Throttle, key) or Throttle(key=key, failures=0)
        if row.failures >= free:
            wait = min(_FIRST_WAIT * 2 ** min(row.failures - free, 10), _LONGEST_WAIT)
            if (left := wait - (now() - row.failed_at).total_seconds()) > 0:
                raise Throttled(int(left) + 1)
        row.failures, row.failed_at = row.failures + 1, now()
        session.add(row)
        last |= row.failures >= free
    return last


def forgive(session: Session, name: str, address: str | None = None) -> None:
    """An address gets back only this one attempt: a guesser may have an account of his own."""
    session.execute(delete(Throttle).filter_by(key=_name_key(name)))
    if address is not None and (row := session.get(Throttle, f"address:{address}")):
        row.failures -= 1


def _name_key(name: str) -> str:
    """People type their password into the name field."""
    return f"name:{secret_hash(name.strip().lower())[:12]}"
