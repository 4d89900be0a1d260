"""A stand-in PACS on loopback, for the demo: it sends files and keeps what it is sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt
from pynetdicom.events import Event

from cadnode.network.outgoing import OutgoingProvider
from cadnode.network.sending import Unreachable

AE_TITLE = "PACS"
LOOPBACK = "127.0.0.1"


@contextmanager
def stand_in_pacs(folder: Path) -> Iterator[int]:
    """Yields its port. Files are named by their SOP Instance UID."""

    def keep(event: Event) -> int:
        uid = event.file_meta.MediaStorageSOPInstanceUID
        if not uid or not uid.is_valid:
            return 0xC000
        (folder / f"{uid}.dcm").write_bytes(event.encoded_dataset())
        return 0x0000

    folder.mkdir(parents=True, exist_ok=True)
    ae = AE(AE_TITLE)
    ae.maximum_pdu_size = 0
    ae.supported_contexts = AllStoragePresentationContexts
    server = ae.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    assert server
    try:
        yield server.server_address[1]
    finally:
        ae.shutdown()


def send_files(paths: Sequence[Path], ae_title: str, port: int) -> None:
    metas = [read_file_meta_info(path) for path in paths]
    kinds = dict.fromkeys((meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) for meta in metas)
    contexts = [build_context(*kind) for kind in kinds]
    assoc = AE(AE_TITLE).associate(LOOPBACK, port, contexts=contexts, ae_title=ae_title)
    if not assoc.is_established:
        raise Unreachable(f"{ae_title} does not answer")
    assoc.dimse = OutgoingProvider(assoc)
    try:
        for path in paths:
            if (status := assoc.send_c_store(path)).get("Status") != 0:
                raise Unreachable(f"{ae_title} refused {path.name}: {status.get('ErrorComment')}")
    finally:
        assoc.release()
