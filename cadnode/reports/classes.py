"""The SOP classes of the results."""

from collections.abc import Mapping

from pydicom import uid

CREATED: Mapping[str, tuple[uid.UID, ...]] = {
    "sr": (uid.MammographyCADSRStorage, uid.ComprehensiveSRStorage),
    "measurements": (uid.ComprehensiveSRStorage,),
    "seg": (uid.SegmentationStorage,),
    "gsps": (uid.GrayscaleSoftcopyPresentationStateStorage, uid.ColorSoftcopyPresentationStateStorage),
    "sc": (uid.SecondaryCaptureImageStorage,),
    "rejection": (uid.KeyObjectSelectionDocumentStorage,),
}
"""Each kind of result, with the classes that it can have. All are written as Explicit VR Little Endian."""
