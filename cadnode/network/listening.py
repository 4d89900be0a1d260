"""What every listener shares: who may call, and what to say when the port cannot be had."""

import ipaddress
import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cadnode.network.incoming import Intake
from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import Source

log = logging.getLogger(__name__)

REJECTIONS_A_MINUTE = 30


class Rejections:
    """Records who was turned away. The audit log is for ever, so one address cannot flood it."""

    def __init__(self, intake: Intake, action: str) -> None:
        self._intake, self._action = intake, action
        self._lock, self._since = threading.Lock(), time.monotonic()
        self._counts: Counter[str] = Counter()

    def note(self, address: str, reason: str, **entry: Any) -> None:
        with self._lock:
            if time.monotonic() - self._since > 60:
                self._since, self._counts = time.monotonic(), Counter()
            self._counts[address] += 1
            count = self._counts[address]
        if count == REJECTIONS_A_MINUTE:
            reason += "; more from this address go unrecorded for up to a minute"
        if count <= REJECTIONS_A_MINUTE:
            log.warning("Rejected %r at %s: %s", entry.get("actor", "a caller"), address, reason)
            self._intake.note(self._action, reason=reason, address=address, **entry)


def may_call_from(source: Source, host: str) -> bool:
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return not source.addresses or any(address in network for network in source.addresses)


def listen_on(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


@contextmanager
def naming_port(table: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            f"{table}.host and {table}.port: cannot listen on {host}:{port}: {error.strerror}. "
            "Give an address of this machine and a free port."
        ) from None
