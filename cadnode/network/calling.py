"""Associations that the node opens."""

import socket
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import T_CONNECT, AddressInformation, AssociationSocket

from cadnode.network.outgoing import OutgoingProvider
from cadnode.network.sending import Unreachable
from cadnode.network.tls import client_context, explain
from cadnode.network.transport import MAXIMUM_PDU, Wire, identify
from cadnode.settings.schema import ClientTLS, Destination, Settings, Source

CONNECT_SECONDS = 10
PROPOSED = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)


@dataclass(frozen=True)
class Peer:
    ae_title: str
    host: str
    port: int
    tls: ClientTLS | None

    @classmethod
    def of(cls, table: Destination | Source) -> "Peer":
        assert table.ae_title and table.host and table.port
        return cls(table.ae_title, table.host, table.port, table.tls)

    def __str__(self) -> str:
        return f"{self.ae_title} at {self.host}:{self.port}"


class _Connected(AssociationSocket):
    def connect(self, primitive: T_CONNECT) -> None:
        self._is_connected = True
        primitive.result = "Evt2"
        self.provider_queue.put(primitive)
        self._ready.set()


class _Caller(AE):
    """Takes a connection that is already open, because pynetdicom does not tell why its own failed."""

    def __init__(self, ae_title: str, connection: socket.socket, idle_seconds: float) -> None:
        super().__init__(ae_title)
        identify(self, idle_seconds)
        self._connection, self._idle_seconds = connection, idle_seconds

    def _create_socket(self, assoc: Association, address: AddressInformation, tls_args: Any) -> Any:
        transport = assoc.dul.socket = _Connected(assoc, address=address)
        assert transport.socket
        transport.socket.close()
        transport.socket = self._connection
        self.wire = Wire(assoc, self._connection, self._idle_seconds)
        assoc.dul.socket, assoc.dul.daemon = None, True
        assoc.dimse = OutgoingProvider(assoc)
        return transport


def contexts_for(sop_classes: Iterable[str]) -> list[PresentationContext]:
    return [build_context(sop_class, [*PROPOSED]) for sop_class in dict.fromkeys(sop_classes)]


@contextmanager
def associate(
    settings: Settings,
    peer: Peer,
    contexts: list[PresentationContext],
    handlers: Sequence[Any] = (),
    roles: Sequence[Any] = (),
) -> Iterator[Association]:
    """An association on which the peer may have accepted none of the contexts. Raises Unreachable."""
    idle = settings.limits.idle_seconds
    with _connect(peer, min(CONNECT_SECONDS, idle)) as connection:
        ae = _Caller(settings.node.ae_title, connection, idle)
        assoc = ae.associate(
            "127.0.0.1",  # only a label: the connection is open
            peer.port,
            contexts=contexts,
            ae_title=peer.ae_title,
            max_pdu=MAXIMUM_PDU,
            ext_neg=list(roles),
            evt_handlers=list(handlers),
        )
        if assoc.is_rejected:
            reason = getattr(assoc.acceptor.primitive, "reason_str", "")
            raise Unreachable(f"{peer} rejected the association: {reason}")
        if not assoc.is_established and not assoc.rejected_contexts:
            raise Unreachable(f"{peer}: {_unanswered(peer, ae.wire.failure)}")
        try:
            yield assoc
        except BaseException:
            if assoc.is_established:  # an operation may be under way, and would not hear a release
                assoc.abort()
            raise
        assoc.release()


def accepted(assoc: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in assoc.accepted_contexts}


def _connect(peer: Peer, seconds: float) -> socket.socket:
    context = client_context(peer.tls) if peer.tls else None
    try:
        connection = socket.create_connection((peer.host, peer.port), seconds)
    except OSError as error:
        raise Unreachable(f"no connection to {peer}: {explain(error)}") from error
    except UnicodeError as error:
        raise Unreachable(f"no connection to {peer}: that is no host name") from error
    try:
        return context.wrap_socket(connection, server_hostname=peer.host) if context else connection
    except ssl.SSLError as error:
        raise Unreachable(f"{peer}: {explain(error)}") from error
    except OSError as error:
        raise Unreachable(f"{peer}: TLS: no handshake; it may not speak TLS on this port") from error


def _unanswered(peer: Peer, failure: OSError | None) -> str:
    if isinstance(failure, ssl.SSLError) and not isinstance(failure, ssl.SSLEOFError):
        return explain(failure)
    # Under TLS 1.3 a server judges our certificate after our side of the handshake has ended.
    guess = "it may not accept our TLS certificate" if peer.tls else "it may expect TLS, or not speak DICOM"
    return f"it did not answer the association request; {guess}"
