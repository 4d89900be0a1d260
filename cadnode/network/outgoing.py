"""The DIMSE provider of an association that the node opens."""

import struct
from collections.abc import Iterator
from typing import Any

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.pdu import P_DATA_TF

_BULK = 1 << 20
_P_DATA, _LAST, _PDV_HEAD = 4, 0b10, 6


class OutgoingProvider(DIMSEServiceProvider):
    """Passes a megabyte at a time through pynetdicom's queues, and cuts it to the peer's size at the wire."""

    maximum_pdu_size = _BULK

    def __init__(self, assoc: Association) -> None:
        super().__init__(assoc)
        self._send_pdu, assoc.dul._send = assoc.dul._send, self._send  # type: ignore[method-assign]

    def get_msg(self, block: bool = False) -> Any:
        """Leave every message to the operation that waits for it.

        pynetdicom pauses its own thread during an operation, but one that follows closely on another can
        find it still awake, and it would drop the response. Event reports have a thread of their own.
        """
        return super().get_msg(block) if block else (None, None)

    def _send(self, pdu: Any) -> None:
        if not (isinstance(pdu, P_DATA_TF) and self.dul.socket):
            return self._send_pdu(pdu)
        for item in pdu.presentation_data_value_items:
            assert item.presentation_context_id and item.presentation_data_value
            most = self.assoc.acceptor.maximum_length or _BULK
            pdus = fragments(item.presentation_context_id, item.presentation_data_value, most)
            self.dul.socket.send(memoryview(b"".join(pdus)))  # type: ignore[arg-type]
        return None


def fragments(context_id: int, value: bytes, most: int) -> Iterator[bytes]:
    """P-DATA-TF PDUs of at most that length (PS3.8 9.3.5), for a control byte and the data that follows."""
    control, data = value[0], memoryview(value)[1:]
    size = max((most - _PDV_HEAD) // 2 * 2, 2)
    for start in range(0, max(len(data), 1), size):
        part = data[start : start + size]
        flags = control if start + size >= len(data) else control & ~_LAST
        yield struct.pack(">BxIIBB", _P_DATA, len(part) + _PDV_HEAD, len(part) + 2, context_id, flags) + part
