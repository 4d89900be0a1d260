"""Delivery by C-STORE."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from cadnode.network.negotiation import VERIFICATION
from cadnode.network.sending import Answer, Parcel, Unreachable
from cadnode.network.streaming import tune
from cadnode.network.tls import client_context
from cadnode.settings.schema import ClientTLS, Destination, Settings

_CONNECT_SECONDS = 10
# Processing failure and resource limitation pass, like 0xA7xx; any other failure would only recur.
_PASSING = (0x0110, 0x0213)


@contextmanager
def associate(
    settings: Settings,
    ae_title: str,
    host: str,
    port: int,
    tls: ClientTLS | None,
    sop_classes: Iterable[str],
    handlers: Sequence[Any] = (),
    roles: Sequence[Any] = (),
) -> Iterator[Association]:
    """An association on which the peer may have accepted none of the classes. Raises Unreachable."""
    idle = settings.limits.idle_seconds
    ae = AE(settings.node.ae_title)
    ae.connection_timeout = min(_CONNECT_SECONDS, idle)
    ae.network_timeout = ae.dimse_timeout = ae.acse_timeout = idle
    syntaxes: list[Any] = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
    try:
        assoc = ae.associate(
            host,
            port,
            contexts=[build_context(sop_class, syntaxes) for sop_class in dict.fromkeys(sop_classes)],
            ae_title=ae_title,
            ext_neg=list(roles),
            tls_args=(client_context(tls), host) if tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, lambda event: tune(event.assoc, idle)), *handlers],
        )
    except OSError as error:
        raise Unreachable(f"{host}: {error.strerror}") from error
    if assoc.is_rejected:
        reason = getattr(assoc.acceptor.primitive, "reason_str", "")
        raise Unreachable(f"{ae_title} at {host}:{port} rejected the association: {reason}")
    if not assoc.is_established and not assoc.rejected_contexts:
        raise Unreachable(f"no {'TLS ' if tls else ''}connection to {ae_title} at {host}:{port}")
    try:
        yield assoc
    finally:
        assoc.release()


def accepted(assoc: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in assoc.accepted_contexts}


class DimseSender:
    def __init__(self, settings: Settings, destination: Destination) -> None:
        assert destination.ae_title and destination.host and destination.port
        self._peer = (settings, destination.ae_title, destination.host, destination.port, destination.tls)

    def send(self, parcels: Sequence[Parcel]) -> Iterator[Answer]:
        with associate(*self._peer, (parcel.sop_class_uid for parcel in parcels)) as assoc:
            for parcel in parcels:
                if parcel.sop_class_uid not in accepted(assoc):
                    yield Answer(parcel, "refused", "it does not accept this SOP class")
                    continue
                try:
                    status = assoc.send_c_store(parcel.path)
                except RuntimeError as error:
                    raise Unreachable("it closed the association") from error
                yield _answer(parcel, status.get("Status"))
                if "Status" not in status:
                    return

    def check(self, sop_classes: Sequence[str]) -> list[str]:
        with associate(*self._peer, [VERIFICATION, *sop_classes]) as assoc:
            if VERIFICATION in accepted(assoc) and assoc.send_c_echo().get("Status") != 0:
                raise Unreachable("it does not answer C-ECHO")
            return [sop_class for sop_class in sop_classes if sop_class not in accepted(assoc)]


def _answer(parcel: Parcel, code: int | None) -> Answer:
    if code is None:
        return Answer(parcel, "try_later", "the association ended without an answer")
    category = code_to_category(code)
    detail = f"0x{code:04X} {STORAGE_SERVICE_CLASS_STATUS.get(code, ('', ''))[1] or category}"
    # 0x0111, a duplicate, is how some archives answer an object that is sent again after a crash.
    if category in ("Success", "Warning") or code >> 12 == 0xB or code == 0x0111:
        return Answer(parcel, "stored", detail)
    return Answer(parcel, "try_later" if code >> 8 == 0xA7 or code in _PASSING else "refused", detail)
