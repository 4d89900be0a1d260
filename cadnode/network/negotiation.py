"""Which presentation contexts the receiver accepts."""

from collections.abc import Iterable

from pydicom import uid
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import NonPatientObjectStorageServiceClass, ServiceClass, StorageServiceClass
from pynetdicom.sop_class import register_uid, uid_to_service_class

VERIFICATION = UID("1.2.840.10008.1.1")
COMMITMENT = UID("1.2.840.10008.1.20.1")
LOSSLESS = (
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
)
_MOST_UNLISTED = 1000
_unlisted: set[UID] = set()


def service_contexts() -> list[PresentationContext]:
    """Verification, and storage commitment in whichever role the caller proposes."""
    commitment = build_context(COMMITMENT, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    commitment.scu_role = commitment.scp_role = True
    return [build_context(VERIFICATION), commitment]


def storage_contexts(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Every proposed storage class in every proposed syntax, so that a sender's queue never jams.

    The sender's order holds, except that lossless syntaxes come first: it must not degrade an image for us.
    """
    syntaxes: dict[UID, list[UID]] = {}
    for context in proposed:
        if context.abstract_syntax and is_storage(context.abstract_syntax):
            syntaxes.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    return [
        build_context(sop_class, [*sorted(dict.fromkeys(offered), key=lambda syntax: syntax not in LOSSLESS)])
        for sop_class, offered in syntaxes.items()
    ]


def is_storage(sop_class: UID) -> bool:
    service = uid_to_service_class(sop_class)
    unlisted = service is ServiceClass and (not sop_class.keyword or "Storage" in sop_class.keyword)
    if unlisted and sop_class.is_valid and len(_unlisted) < _MOST_UNLISTED:
        # Private, retired and future classes: pynetdicom aborts on a class that it does not know.
        _unlisted.add(sop_class)
        register_uid(sop_class, f"Unlisted_{sop_class.replace('.', '_')}", StorageServiceClass)
        return True
    return service in (StorageServiceClass, NonPatientObjectStorageServiceClass)
