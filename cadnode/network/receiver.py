"""The DICOM listener: C-ECHO and C-STORE for the configured senders."""

import logging
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from cadnode.network.incoming import Intake, TryLater, Unacceptable
from cadnode.network.listening import may_call_from, naming_port
from cadnode.network.negotiation import VERIFICATION, storage_contexts
from cadnode.network.streaming import MAXIMUM_PDU, StreamedDataSet, StreamingProvider, tune
from cadnode.network.tls import server_context
from cadnode.settings.schema import Settings

log = logging.getLogger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_CALLING_AE_NOT_RECOGNISED, _CALLED_AE_NOT_RECOGNISED = 3, 7


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128

    def service_actions(self) -> None:
        """pynetdicom forces a full garbage collection here, which stalls every sender."""


class _Handlers:
    def __init__(self, settings: Settings, intake: Intake) -> None:
        self._settings, self._intake = settings, intake

    def bindings(self) -> list[Any]:
        return [
            (evt.EVT_CONN_OPEN, self._opened),
            (evt.EVT_REQUESTED, self._requested),
            (evt.EVT_ACCEPTED, lambda event: self._note(event.assoc, "association.accepted")),
            (
                evt.EVT_REJECTED,
                lambda event: self._note(event.assoc, "association.rejected", "too many at once"),
            ),
            (evt.EVT_ABORTED, lambda event: self._note(event.assoc, "association.aborted")),
            (evt.EVT_C_STORE, lambda event: store(event, self._intake, event.assoc.requestor.ae_title)),
            (evt.EVT_CONN_CLOSE, lambda event: event.assoc.dimse.discard_unanswered()),
        ]

    def _opened(self, event: Event) -> None:
        tune(event.assoc, self._settings.limits.idle_seconds)
        event.assoc.dimse = StreamingProvider(event.assoc, self._intake.begin)

    def _requested(self, event: Event) -> None:
        assoc: Any = event.assoc
        request = assoc.requestor.primitive
        # pynetdicom swallows what this handler raises; the contexts come last, so that a fault admits nobody.
        assoc.acceptor.supported_contexts = []
        source = self._settings.source(request.calling_ae_title.strip())
        if source is None:
            self._reject(assoc, _CALLING_AE_NOT_RECOGNISED, "the calling AE title is not among the sources")
        elif not may_call_from(source, assoc.requestor.address):
            self._reject(assoc, _CALLING_AE_NOT_RECOGNISED, "this source may not call from this address")
        elif request.called_ae_title.strip() != self._settings.node.ae_title:
            self._reject(assoc, _CALLED_AE_NOT_RECOGNISED, "the called AE title is not this node's")
        else:
            proposed = request.presentation_context_definition_list
            assoc.acceptor.supported_contexts = [build_context(VERIFICATION), *storage_contexts(proposed)]

    def _reject(self, assoc: Association, diagnostic: int, reason: str) -> None:
        self._note(assoc, "association.rejected", reason)
        assoc.acse.send_reject(0x01, 0x01, diagnostic)
        assoc.kill()

    def _note(self, assoc: Any, action: str, reason: str | None = None) -> None:
        request, address = assoc.requestor.primitive, assoc.requestor.address
        if request is None:  # a port probe
            return
        calling = request.calling_ae_title.strip()
        if reason:
            log.warning("Rejected %r at %s: %s", calling, address, reason)
        self._intake.note(
            action, actor=f"dicom:{calling}", reason=reason, address=address, called=request.called_ae_title
        )


def store(event: Event, intake: Intake, source: str) -> Dataset:
    """Answer a C-STORE on an association that has a StreamingProvider."""
    data_set, provider = getattr(event.request, "DataSet", None), event.assoc.dimse
    assert isinstance(provider, StreamingProvider)
    if not isinstance(data_set, StreamedDataSet) or data_set.file is None:
        return _status(CANNOT_UNDERSTAND, "the request has no data set")
    provider.unanswered.discard(data_set.file)
    try:
        intake.take(data_set.file, source)
    except TryLater as problem:
        return _status(OUT_OF_RESOURCES, str(problem))
    except Unacceptable as problem:
        return _status(CANNOT_UNDERSTAND, str(problem))
    return _status(SUCCESS)


def _status(code: int, comment: str = "") -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        status.ErrorComment = comment.encode("ascii", "replace").decode().replace("\\", "/")[:64]
    return status


def _tls_handler(context: ssl.SSLContext, settings: Settings, intake: Intake) -> type[RequestHandler]:
    class Handler(RequestHandler):
        """Shakes hands in the connection's own thread, where a silent caller holds up nobody else."""

        def handle(self) -> None:
            self.request.settimeout(settings.limits.idle_seconds)
            try:
                self.request = context.wrap_socket(self.request, server_side=True)
            except ssl.SSLEOFError:  # a port probe
                return
            except OSError as error:
                intake.note("association.rejected", reason=f"TLS: {error}", address=self.client_address[0])
            else:
                super().handle()

    return Handler


@contextmanager
def receive_dicom(settings: Settings, intake: Intake) -> Iterator[None]:
    node, limits = settings.node, settings.limits
    ae = AE(node.ae_title)
    ae.add_supported_context(VERIFICATION)
    ae.maximum_pdu_size = MAXIMUM_PDU
    ae.maximum_associations = limits.associations
    ae.network_timeout = ae.dimse_timeout = ae.acse_timeout = limits.idle_seconds
    handler = _tls_handler(server_context(node.tls), settings, intake) if node.tls else RequestHandler
    with naming_port("node", node.host, node.port):
        server = ae.make_server(
            (node.host, node.port),
            evt_handlers=_Handlers(settings, intake).bindings(),
            server_class=_Server,
            request_handler=handler,
        )
    ae._servers.append(server)  # as start_server does, which takes no server class
    threading.Thread(target=server.serve_forever, args=(0.1,), name="receiver", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        ae.shutdown()
