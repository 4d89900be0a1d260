"""What every listener shares: who may call, and what to say when the port cannot be had."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import Source


def may_call_from(source: Source, host: str) -> bool:
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return not source.addresses or any(address in network for network in source.addresses)


@contextmanager
def naming_port(table: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            f"{table}.host and {table}.port: cannot listen on {host}:{port}: {error.strerror}. "
            "Give an address of this machine and a free port."
        ) from None
