"""Which images of a study to leave out, from their headers alone (PS3.3 C.8.11.7, CID 4014 and 4015)."""

import re
from collections.abc import Iterator

from pydicom import Dataset, uid

from cadnode.sdk import Image, Study

_TOMOSYNTHESIS_CLASSES = (
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
# Each with its SNOMED CT code, and the SNOMED RT code that older equipment sends.
_VIEW_CODES = {
    "a specimen": {"127457009", "G-8310"},
    "a magnification view": {"399163009", "R-102D6"},
    "a spot compression view": {"399055006", "R-102D7"},
}
_IMAGE_TYPES = {
    "a synthetic 2-D image from tomosynthesis": r"GENERATED_2D",
    "a biopsy image": r"STEREO|_SCOUT|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER",
    "a tomosynthesis image": r"TOMO",
    "a contrast-enhanced image": r"SUBTRACTION|RECOMBINED|HIGH_ENERGY",
}
# Digitisers and older units say these only in words that describe the single image.
_WORDS = {
    "a synthetic 2-D image from tomosynthesis": r"C-VIEW|V-PREVIEW|INTELLIGENT 2D|INSIGHT 2D|SYNTHETIC 2-?D",
    "a specimen": r"SPECIMEN",
    "a magnification view": r"MAG|MAGNIFICATION",
    "a spot compression view": r"SPOT",
}
_LARGEST_CONTACT_MAGNIFICATION = 1.3


def skipped_images(study: Study) -> dict[str, str]:
    """The reason for each image to skip, by SOP Instance UID."""
    reasons = {
        image.sop_instance_uid: f"{kind}: the detector is for standard 2-D mammograms"
        for image in study.images
        if (kind := next(_other_kinds(image), None))
    }
    usable = [image for image in study.images if image.sop_instance_uid not in reasons]
    for raw in _raw_twins(usable):
        reasons[raw.sop_instance_uid] = "For Processing: its For Presentation twin is analysed instead"
    return reasons


def caveats(image: Image) -> tuple[str, ...]:
    """What the physician should know about the marks on this image."""
    notes = []
    if image.header.get("BreastImplantPresent") == "YES":
        notes.append(
            "An implant is declared: it can hide calcifications, and its edge can cause false marks."
        )
    if image.for_processing:
        notes.append(
            "A For Processing image was analysed, after conversion to the polarity and scale of a "
            "For Presentation image. The model was not trained on such images."
        )
    return tuple(notes)


def _other_kinds(image: Image) -> Iterator[str]:
    header = image.header
    if image.is_color and not image.is_plain:  # a PNG or JPEG often holds grey as three equal channels
        yield "a colour image"
    if "YES" in (header.get("QualityControlImage"), header.get("QualityControlSubject")):
        yield "a quality-control image"
    image_type = str(header.get("ImageType", "")).upper()
    yield from (kind for kind, pattern in _IMAGE_TYPES.items() if re.search(pattern, image_type))
    words = " ".join(
        str(header.get(keyword, "")) for keyword in ("SeriesDescription", "ViewPosition", "PaddleDescription")
    )
    words = words.upper().replace("_", " ")
    codes = _view_codes(header)
    yield from (kind for kind, known in _VIEW_CODES.items() if codes & known)
    yield from (kind for kind, pattern in _WORDS.items() if re.search(rf"\b({pattern})\b", words))
    if image.sop_class_uid in _TOMOSYNTHESIS_CLASSES or _number(header, "NumberOfFrames") > 1:
        yield "a tomosynthesis image"
    if header.get("BiopsyTargetSequence"):
        yield "a biopsy image"
    if _number(header, "EstimatedRadiographicMagnificationFactor") > _LARGEST_CONTACT_MAGNIFICATION:
        yield "a magnification view"


def _view_codes(header: Dataset) -> set[str]:
    views = list(header.get("ViewCodeSequence") or ())
    modifiers = [item for parent in (header, *views) for item in parent.get("ViewModifierCodeSequence") or ()]
    return {str(item.get("CodeValue", "")) for item in views + modifiers}


def _number(header: Dataset, keyword: str) -> float:
    try:
        return float(header.get(keyword) or 0)
    except (TypeError, ValueError):  # a malformed number says nothing about the view
        return 0


def _raw_twins(images: list[Image]) -> list[Image]:
    """The For Processing images whose exposure is also there For Presentation."""
    raw = [image for image in images if image.for_processing]
    twins, unlinked = [], []
    for shown in (image for image in images if not image.for_processing):
        sources = {
            item.get("ReferencedSOPInstanceUID") for item in shown.header.get("SourceImageSequence") or ()
        }
        named = [image for image in raw if image.sop_instance_uid in sources]
        twins += named
        if not named:
            unlinked.append(shown)
    # One each: a retake that came For Processing alone still gets its analysis.
    for shown in unlinked:
        twins += [image for image in raw if image not in twins and _same_exposure(image, shown)][:1]
    return twins


def _same_exposure(raw: Image, shown: Image) -> bool:
    if (raw.laterality, raw.view) != (shown.laterality, shown.view):
        return False
    for keyword in ("IrradiationEventUID", "AcquisitionDateTime", "AcquisitionTime"):
        if raw.header.get(keyword) and shown.header.get(keyword):
            return bool(raw.header.get(keyword) == shown.header.get(keyword))
    return raw.laterality is not None and raw.view is not None
