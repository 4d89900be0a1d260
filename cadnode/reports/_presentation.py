"""A presentation state for each image: its own window, its marks, and what became of it."""

import textwrap
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from PIL import ImageCms
from pydicom import Dataset
from pydicom.uid import ColorSoftcopyPresentationStateStorage, GrayscaleSoftcopyPresentationStateStorage

from cadnode.imaging.attributes import integer, numbers, term, values
from cadnode.imaging.luts import Lut
from cadnode.reports._header import by_series
from cadnode.reports._marks import Color, Mark, cielab, on_image
from cadnode.reports._report import Report, Source
from cadnode.reports._values import dataset, decimal, paragraph

_TEXT_LAYER = "NOTICE"
_WHITE: Color = (255, 255, 255)


def presentation_states(report: Report) -> Iterator[Dataset]:
    """A state needs the size of its image, so an unreadable header gets none."""
    sources = (source for source in report.subjects if all(source.shape))
    for instance, source in enumerate(sources, 1):
        yield _presentation_state(report, source, instance)


def _presentation_state(report: Report, source: Source, instance: int) -> Dataset:
    is_color = source.image is not None and source.image.is_color
    sop_class = (
        ColorSoftcopyPresentationStateStorage if is_color else GrayscaleSoftcopyPresentationStateStorage
    )
    ds = report.new_object("gsps", sop_class, report.flagged("overlay"), instance=instance)
    colors = dict.fromkeys(mark.color for mark in source.marks)
    layers = {color: f"MARKS_{number}" for number, color in enumerate(colors, 1)}
    annotations = [_annotation(source, mark, layers[mark.color]) for mark in source.marks]
    ds.update(
        dataset(
            Laterality=report.laterality,
            ContentLabel="CADNODE",
            ContentDescription=ds.SeriesDescription,
            ContentCreatorName="",
            PresentationCreationDate=ds.SeriesDate,
            PresentationCreationTime=ds.SeriesTime,
            ReferencedSeriesSequence=by_series([source.reference], "ReferencedImageSequence"),
            DisplayedAreaSelectionSequence=[_displayed_area(source)],
            GraphicLayerSequence=[
                _layer(name, order, color)
                for order, (color, name) in enumerate([*layers.items(), (_WHITE, _TEXT_LAYER)], 1)
            ],
            GraphicAnnotationSequence=[*annotations, _notice(report, source)],
        )
    )
    ds.update(_color(source.header) if is_color else _grayscale(source.header))
    return ds


def _layer(name: str, order: int, color: Color) -> Dataset:
    return dataset(
        GraphicLayer=name,
        GraphicLayerOrder=order,
        GraphicLayerRecommendedDisplayGrayscaleValue=0xFFFF,
        GraphicLayerRecommendedDisplayCIELabValue=cielab(color),
    )


def _displayed_area(source: Source) -> Dataset:
    rows, columns = source.shape
    spacing = source.spacing_mm
    return dataset(
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=[columns, rows],
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelSpacing=[decimal(value) for value in spacing] if spacing else None,
        PresentationPixelAspectRatio=None if spacing else [1, 1],
    )


def _annotation(source: Source, mark: Mark, layer: str) -> Dataset:
    data = on_image(mark.path, source.shape)
    graphic = dataset(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(data) // 2,
        GraphicData=data,
        GraphicType="POINT" if len(data) == 2 else "POLYLINE",
        GraphicFilled="N" if len(data) > 2 and data[:2] == data[-2:] else None,
    )
    caption = dataset(
        UnformattedTextValue=mark.caption,
        AnchorPointAnnotationUnits="PIXEL",
        AnchorPoint=[max(data[0::2]), max(data[1::2])],
        AnchorPointVisibility="N",
    )
    return dataset(
        GraphicLayer=layer,
        ReferencedImageSequence=[source.reference.item()],
        GraphicObjectSequence=[graphic],
        TextObjectSequence=[caption] if mark.caption else None,
    )


def _notice(report: Report, source: Source) -> Dataset:
    """Text boxes down from the top, on the side away from the chest wall."""
    sentences = [
        f"{report.info.title}: research use only",
        source.verdict,
        *map(str, source.gradings),
        *source.findings.notes,
    ]
    blocks = [textwrap.wrap(sentence, 56, max_lines=16) for sentence in sentences if sentence.strip()]
    edges = np.cumsum([0, *map(len, blocks)])
    edges = 0.1 + edges * min(0.025, 0.8 / edges[-1])
    left, justification = (0.02, "LEFT") if source.laterality == "R" else (0.5, "RIGHT")
    boxes = [
        dataset(
            UnformattedTextValue=paragraph("\n".join(block), 1024),
            BoundingBoxAnnotationUnits="DISPLAY",
            BoundingBoxTopLeftHandCorner=[left, float(top)],
            BoundingBoxBottomRightHandCorner=[left + 0.48, float(bottom)],
            BoundingBoxTextHorizontalJustification=justification,
        )
        for block, top, bottom in zip(blocks, edges, edges[1:], strict=False)
    ]
    return dataset(
        GraphicLayer=_TEXT_LAYER, ReferencedImageSequence=[source.reference.item()], TextObjectSequence=boxes
    )


def _grayscale(header: Dataset) -> Dataset:
    """A viewer drops the image's own rescale, window and polarity for the state's, so they are repeated."""
    inverse = term(header, "PhotometricInterpretation") == "MONOCHROME1"
    attributes: dict[str, Any] = {"PresentationLUTShape": "INVERSE" if inverse else "IDENTITY"}
    slope, intercept = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    signed = integer(header, "PixelRepresentation") == 1
    if lut := Lut.of(header, "ModalityLUTSequence", signed):
        table = _table(lut)
        table.ModalityLUTType = "US"
        attributes["ModalityLUTSequence"] = [table]
    elif slope and slope[0] and intercept:
        attributes |= {
            "RescaleSlope": decimal(slope[0]),
            "RescaleIntercept": decimal(intercept[0]),
            "RescaleType": "US",
        }
    center, width = numbers(header, "WindowCenter"), numbers(header, "WindowWidth")
    function = term(header, "VOILUTFunction")
    function = function if function in ("SIGMOID", "LINEAR_EXACT") else ""
    if lut := Lut.of(header, "VOILUTSequence", signed or min([0, *intercept]) < 0):
        table = _table(lut, 0xFFFF / max(2**lut.bits - 1, lut.entries.max()))
        attributes["SoftcopyVOILUTSequence"] = [dataset(VOILUTSequence=[table])]
    elif center and width and (width[0] > 0 if function else width[0] >= 1):
        window = dataset(
            WindowCenter=decimal(center[0]), WindowWidth=decimal(width[0]), VOILUTFunction=function or None
        )
        attributes["SoftcopyVOILUTSequence"] = [window]
    return dataset(**attributes)


def _table(lut: Lut, gain: float = 1) -> Dataset:
    """A state's tables have 8 or 16 bits, where a mammogram's may have any number."""
    table = Dataset()
    table.add_new("LUTDescriptor", "SS" if lut.first < 0 else "US", [len(lut.entries) % 65536, lut.first, 16])
    table.add_new("LUTData", "OW", np.rint(lut.entries * gain).astype("<u2").tobytes())
    return table


def _color(header: Dataset) -> Dataset:
    profile = next(iter(values(header, "ICCProfile")), None)
    own = isinstance(profile, bytes) and profile[36:40] == b"acsp"
    return dataset(ICCProfile=profile) if own else dataset(ICCProfile=_srgb(), ColorSpace="SRGB")


@cache
def _srgb() -> bytes:
    """DICOM wants the class of an input device, and a fixed date keeps the bytes the same."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[12:16] = b"scnr"
    profile[24:36] = np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes()
    return bytes(profile)
