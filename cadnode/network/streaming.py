"""C-STORE data straight to a file.

pynetdicom's own chunked receive is a process-wide switch that writes to the temporary folder, leaves the
file behind on an abort, and can neither limit the size nor answer when the disk is full.
"""

from collections import deque
from collections.abc import Callable
from io import BytesIO
from queue import Empty
from typing import Any

from pydicom import Dataset
from pydicom.filewriter import write_file_meta_info
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import N_EVENT_REPORT
from pynetdicom.dsutils import create_file_meta
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import P_DATA

from cadnode.network.incoming import IncomingFile, TryLater, Unacceptable
from cadnode.network.transport import MAXIMUM_MESSAGE

_MOST_UNANSWERED = 8
"""Asynchronous operations are not negotiated, so a sender should have but one."""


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
        self._reports: deque[tuple[N_EVENT_REPORT, int, Callable[[], None]]] = deque()
        self._awaited: Callable[[], None] | None = None

    @property
    def sink(self) -> Callable[[memoryview], None] | None:
        """Where the next fragment belongs, while a C-STORE's data set is coming."""
        file = getattr(getattr(self.message, "data_set", None), "file", None)
        return file.write if file else None

    def send_next(self, report: N_EVENT_REPORT, context_id: int, on_success: Callable[[], None]) -> None:
        """Send it after the answer now being made. Nothing waits for it, so the peer may store or release."""
        report.MessageID = 1
        self._reports.append((report, context_id, on_success))

    def get_msg(self, block: bool = False) -> Any:
        if self._reports and not self._awaited:
            report, report_context, self._awaited = self._reports.popleft()
            self.send_msg(report, report_context)
        # Polling for the end of a data set would keep taking the interpreter from the thread that reads it.
        seconds = self.dimse_timeout if block else 0.05 if self.sink else 0
        try:
            context_id, message = self.msg_queue.get(timeout=seconds)
        except Empty:
            return None, None
        if not (isinstance(message, N_EVENT_REPORT) and self._awaited):
            return context_id, message
        on_success, self._awaited = self._awaited, None
        if message.Status == 0:
            on_success()
        return None, None

    def send_msg(self, primitive: Any, context_id: int) -> None:
        self.dul._idle_timer.restart()  # the time that we took to answer was no silence of the peer's
        super().send_msg(primitive, context_id)

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            self.message.data_set = StreamedDataSet(self.message, self)
        held = self.message.encoded_command_set.tell() + (self.message.data_set or BytesIO()).tell()
        try:
            if held > MAXIMUM_MESSAGE or len(self.unanswered) > _MOST_UNANSWERED:
                raise ValueError("the peer sends more than was agreed")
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


def store(event: Event, take: Callable[[IncomingFile], object]) -> Dataset:
    """Answer a C-STORE on an association that has a StreamingProvider."""
    data_set, provider = getattr(event.request, "DataSet", None), event.assoc.dimse
    assert isinstance(provider, StreamingProvider)
    if not isinstance(data_set, StreamedDataSet) or data_set.file is None:
        return _status(Unacceptable.status, "the request has no data set")
    provider.unanswered.discard(data_set.file)
    try:
        take(data_set.file)
    except (TryLater, Unacceptable) as problem:
        return _status(problem.status, str(problem))
    return _status(0)


def _status(code: int, comment: str = "") -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        status.ErrorComment = comment.encode("ascii", "replace").decode().replace("\\", "/")[:64]
    return status
