"""One image: its header at once, its pixels on request."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread


@dataclass(frozen=True, eq=False)
class Image:
    """A DICOM image, or a JPEG or PNG under a made-up Secondary Capture header."""

    path: Path
    header: Dataset
    """Every attribute but the pixel data."""
    is_plain: bool = False
    default_spacing_mm: float | None = None

    @property
    def sop_instance_uid(self) -> str:
        return str(self.header.SOPInstanceUID)

    @property
    def sop_class_uid(self) -> str:
        return str(self.header.SOPClassUID)

    @property
    def study_uid(self) -> str:
        return str(self.header.StudyInstanceUID)

    @property
    def modality(self) -> str:
        return str(self.header.get("Modality", ""))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return int(self.header.Rows), int(self.header.Columns)

    @property
    def is_color(self) -> bool:
        return not str(self.header.get("PhotometricInterpretation", "")).startswith("MONOCHROME")

    @property
    def for_processing(self) -> bool:
        return bool(self.header.get("PresentationIntentType") == "FOR PROCESSING")

    @property
    def is_lossy(self) -> bool:
        return bool(self.header.get("LossyImageCompression") == "01")

    @property
    def laterality(self) -> Literal["L", "R", "B"] | None:
        side = self.header.get("ImageLaterality") or self.header.get("Laterality")
        return side if side in ("L", "R", "B") else None

    @property
    def view(self) -> str | None:
        """The view's abbreviation, such as CC or MLO."""
        return self.header.get("ViewPosition") or None

    @property
    def spacing_mm(self) -> tuple[float, float] | None:
        """Between rows and between columns: the header's, else the configured one. Never a guess."""
        for keyword in ("ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing"):
            if spacing := self.header.get(keyword):
                return float(spacing[0]), float(spacing[1])
        return (self.default_spacing_mm,) * 2 if self.default_spacing_mm else None

    def gray(self) -> NDArray[np.float32]:
        """Rows x columns from 0 to 1, bright where dense, alike in every encoding. Decodes at each call."""
        ds = dcmread(self.path)
        pixels: NDArray[np.float32] = ds.pixel_array.astype(np.float32) / (2**ds.BitsStored - 1)
        return 1 - pixels if ds.PhotometricInterpretation == "MONOCHROME1" else pixels

    def rgb(self) -> NDArray[np.uint8]:
        """Rows x columns x 3 in sRGB, upright. Decodes at each call."""
        return dcmread(self.path).pixel_array.astype(np.uint8)


def open_image(path: Path, spacing_mm: float | None = None) -> Image:
    """Read the header of a DICOM, JPEG or PNG file. `spacing_mm` serves when the file states none."""
    return Image(path, dcmread(path, stop_before_pixels=True), default_spacing_mm=spacing_mm)
