"""A JPEG or PNG file, under a made-up Secondary Capture header."""

import hashlib
import uuid
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from cadnode.imaging import limits
from cadnode.imaging.errors import DamagedImage, Refusal

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
_TURNS = PIL.Image.Transpose
_UPRIGHT = {
    2: _TURNS.FLIP_LEFT_RIGHT,
    3: _TURNS.ROTATE_180,
    4: _TURNS.FLIP_TOP_BOTTOM,
    5: _TURNS.TRANSPOSE,
    6: _TURNS.ROTATE_270,
    7: _TURNS.TRANSVERSE,
    8: _TURNS.ROTATE_90,
}
_TYPE_2 = (
    "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber "
    "ReferringPhysicianName PatientOrientation"
)


def is_plain(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(132)
    except OSError as error:
        raise DamagedImage(f"The file cannot be read: {error.strerror}.") from error
    return head.startswith((_JPEG, _PNG)) and head[128:] != b"DICM"


def plain_header(path: Path) -> Dataset:
    """Nothing of the file's EXIF gets in, and the UIDs derive from its bytes."""
    if path.stat().st_size > limits.OBJECT_BYTES:
        raise Refusal(f"The file is larger than {limits.OBJECT_BYTES >> 30} GB.")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            picture = _open(file)
            gray = _is_gray(picture)
        except Exception as error:  # Pillow's parsers raise many types
            raise DamagedImage(f"The picture's header cannot be read: {error}") from error
    if max(picture.size) > 0xFFFF:
        raise Refusal("The picture is more than 65,535 pixels wide or high.")
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in _TYPE_2.split():
        setattr(header, keyword, "")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(header, keyword, f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, keyword + digest).int}")
    header.SOPClassUID, header.Modality, header.ConversionType = uid.SecondaryCaptureImageStorage, "OT", "WSD"
    header.SeriesNumber = header.InstanceNumber = 1
    header.Columns, header.Rows = picture.size[:: -1 if _orientation(picture) >= 5 else 1]
    header.PhotometricInterpretation, header.SamplesPerPixel = ("MONOCHROME2", 1) if gray else ("RGB", 3)
    if not gray:
        header.PlanarConfiguration = 0
    header.BitsAllocated = header.BitsStored = 16 if picture.mode.startswith("I") else 8
    header.HighBit, header.PixelRepresentation = header.BitsStored - 1, 0
    header.LossyImageCompression = "01" if picture.format == "JPEG" else "00"
    if picture.format == "JPEG":
        header.LossyImageCompressionMethod = "ISO_10918_1"
    return header


def plain_pixels(path: Path) -> tuple[NDArray[Any], bytes | None]:
    """The upright pixels, grey or RGB, and the ICC profile of RGB ones."""
    with path.open("rb") as file:
        picture: PIL.Image.Image = _open(file)
        turn, gray = _UPRIGHT.get(_orientation(picture)), _is_gray(picture)
        profile = None if gray or picture.mode == "CMYK" else picture.info.get("icc_profile")
        picture.load()
    if not picture.mode.startswith("I"):
        if picture.has_transparency_data:
            ground = PIL.Image.new("RGBA", picture.size, "black" if gray else "white")
            picture = PIL.Image.alpha_composite(ground, picture.convert("RGBA"))
        if picture.mode != (mode := "L" if gray else "RGB"):
            picture = picture.convert(mode)
    return np.array(picture if turn is None else picture.transpose(turn)), profile


def _open(file: BinaryIO) -> ImageFile.ImageFile:
    """Not PIL.Image.open, which has a limit on size of its own and knows many more formats."""
    file.seek(0)
    is_png = file.read(4) == _PNG
    file.seek(0)
    return PngImagePlugin.PngImageFile(file) if is_png else JpegImagePlugin.JpegImageFile(file)


def _is_gray(picture: PIL.Image.Image) -> bool:
    if picture.mode == "P" and picture.palette:
        colors = bytes(picture.palette.palette)
        return colors[0::3] == colors[1::3] == colors[2::3]
    return picture.mode in ("1", "L", "LA") or picture.mode.startswith("I")


def _orientation(picture: PIL.Image.Image) -> int:
    exif = PIL.Image.Exif()
    try:
        exif.load(picture.info.get("exif", b""))  # getexif() would decode a PNG
        orientation = exif.get(ExifTags.Base.Orientation)
    except Exception:  # noqa: BLE001  # viewers too show a picture with broken EXIF as it is stored
        return 1
    return int(orientation) if orientation in _UPRIGHT else 1
