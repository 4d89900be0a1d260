"""The two places where pynetdicom is tuned: large socket reads, and C-STORE data straight to a file.

Its own chunked receive is a process-wide switch that writes to the temporary folder, leaves the
file behind on an abort, and can neither limit the size nor answer when the disk is full.
"""

import socket
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any

from pydicom.filewriter import write_file_meta_info
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta
from pynetdicom.pdu_primitives import P_DATA

from cadnode.network.incoming import IncomingFile

# As quick as no limit at all, under which one PDU could take gigabytes of memory.
MAXIMUM_PDU = 4 << 20
_MAXIMUM_MESSAGE = 16 << 20
_QUICKACK = getattr(socket, "TCP_QUICKACK", None)


class StreamedDataSet(BytesIO):
    """Stands where pynetdicom collects a message's data set. That of a C-STORE goes to `file`."""

    def __init__(self, message: DIMSEMessage, provider: "StreamingProvider") -> None:
        super().__init__()
        self.file: IncomingFile | None = None
        self._message, self._provider = message, provider

    def write(self, data: Any, /) -> int:
        if not isinstance(self._message, C_STORE_RQ):
            return super().write(data)
        self.file = self.file or self._provider.begin(self._message)
        self.file.write(data)
        return len(data)


class StreamingProvider(DIMSEServiceProvider):
    def __init__(self, assoc: Association, new_file: Callable[[], IncomingFile]) -> None:
        super().__init__(assoc)
        self.unanswered: set[IncomingFile] = set()
        self._new_file = new_file

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            self.message.data_set = StreamedDataSet(self.message, self)
        held = self.message.encoded_command_set.tell() + (self.message.data_set or BytesIO()).tell()
        try:
            if held > _MAXIMUM_MESSAGE:
                raise ValueError("the message is too long")
            super().receive_primitive(primitive)
        except Exception:  # noqa: BLE001  # whatever a garbled command raises would end the reactor unannounced
            self.message = None
            self.dul.event_queue.put("Evt19")

    def begin(self, message: DIMSEMessage) -> IncomingFile:
        context = next(cx for cx in self.assoc.accepted_contexts if cx.context_id == message.context_id)
        meta = create_file_meta(
            sop_class_uid=message.command_set.AffectedSOPClassUID,
            sop_instance_uid=message.command_set.AffectedSOPInstanceUID,
            transfer_syntax=context.transfer_syntax[0],
        )
        start = BytesIO()
        write_file_meta_info(start, meta)  # type: ignore[arg-type]
        file = self._new_file()
        self.unanswered.add(file)
        file.write(bytes(128) + b"DICM" + start.getvalue())
        return file

    def discard_unanswered(self) -> None:
        while self.unanswered:
            self.unanswered.pop().discard()


def tune(assoc: Association, idle_seconds: float) -> None:
    """Call when the connection opens."""
    transport = assoc.dul.socket
    assert transport and transport.socket
    connection = transport.socket
    connection.settimeout(idle_seconds)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def recv(nr_bytes: int) -> bytearray:
        if nr_bytes > _MAXIMUM_MESSAGE:
            raise OSError("the PDU is far longer than agreed")
        buffer, filled = bytearray(nr_bytes), 0
        with memoryview(buffer) as view:
            while filled < nr_bytes and (count := connection.recv_into(view[filled:])):
                filled += count
        if _QUICKACK and nr_bytes < 1024:
            # A peer without TCP_NODELAY would wait 40 ms for our acknowledgement of each command.
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
        del buffer[filled:]
        return buffer

    transport.recv = recv  # type: ignore[method-assign]
