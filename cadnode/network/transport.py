"""The socket under an association: large reads, no silent waits, and a record of why it failed."""

import socket
import time
from contextlib import suppress

from pynetdicom import AE
from pynetdicom.association import Association

from cadnode import __version__

IMPLEMENTATION_CLASS_UID = "2.25.240670286639229067835847802452216695052"
# As quick as no limit at all, under which one PDU could take gigabytes of memory.
MAXIMUM_PDU = 4 << 20
MAXIMUM_MESSAGE = 16 << 20
"""Of everything but the data set of a C-STORE, which is never held in memory."""
_QUICKACK = getattr(socket, "TCP_QUICKACK", None)


def identify(ae: AE, idle_seconds: float) -> None:
    ae.implementation_class_uid = IMPLEMENTATION_CLASS_UID
    ae.implementation_version_name = f"CADNODE_{__version__}"[:16]
    ae.maximum_pdu_size = MAXIMUM_PDU
    ae.network_timeout = ae.dimse_timeout = ae.acse_timeout = idle_seconds


def read_by(deadline: float, connection: socket.socket, count: int) -> bytes:
    """Fewer bytes mean that the peer has closed. A peer that trickles them gains no time."""
    data = bytearray()
    while len(data) < count:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (part := connection.recv(count - len(data))):
            break
        data += part
    return bytes(data)


def hang_up(connection: socket.socket) -> None:
    """Unlike closing, this wakes a thread that is waiting on it."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Wire:
    """Replaces pynetdicom's reads, which take 4 KB at a time and swallow their errors."""

    def __init__(self, assoc: Association, connection: socket.socket, idle_seconds: float) -> None:
        self.failure: OSError | None = None
        self._connection, self._idle_timer = connection, assoc.dul._idle_timer
        connection.settimeout(idle_seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        assoc.dul.socket.recv = self._recv  # type: ignore[method-assign, union-attr]

    def _recv(self, nr_bytes: int) -> bytearray:
        try:
            if self.failure:
                raise self.failure
            if nr_bytes > MAXIMUM_MESSAGE:
                raise OSError("the peer sent a PDU far longer than agreed")
            return self._read(nr_bytes)
        except OSError as error:
            self.failure = error
            raise

    def _read(self, count: int) -> bytearray:
        buffer, filled = bytearray(count), 0
        with memoryview(buffer) as view:
            while filled < count and (more := self._connection.recv_into(view[filled:])):
                filled += more
                self._idle_timer.restart()  # a long PDU on a slow line is no silence
        if _QUICKACK and count < 1024:
            # A peer without TCP_NODELAY would wait 40 ms for our acknowledgement of each command.
            with suppress(OSError):
                self._connection.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
        del buffer[filled:]
        return buffer
