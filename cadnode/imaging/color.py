"""A colour frame in sRGB."""

import io
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageCms
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from cadnode.imaging.attributes import numbers
from cadnode.imaging.errors import DamagedImage
from cadnode.imaging.frame import Frame
from cadnode.imaging.luts import look_up

# PS3.3 C.7.6.3.1.2, from Y, Cb and Cr less their offsets.
_FROM_YBR = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])


def is_color(frame: Frame) -> bool:
    return not frame.photometric.startswith("MONOCHROME")


def srgb(frame: Frame, header: Dataset) -> NDArray[np.uint8]:
    pixels: NDArray[Any] = frame.words
    if frame.photometric == "PALETTE COLOR":
        pixels = look_up(_palette(frame, header), pixels)
    elif (pixels.itemsize, frame.bits) != (1, 8):
        scaled = frame.stored_values().clip(0) * (255 / (2**frame.bits - 1))
        pixels = look_up(np.rint(scaled).astype(np.uint8), pixels)
    if frame.photometric.startswith("YBR"):
        partial = "PARTIAL" in frame.photometric
        matrix = _FROM_YBR * ([255 / 219, 255 / 224, 255 / 224] if partial else 1)
        pixels = cv2.transform(pixels, np.column_stack([matrix, -matrix @ [16 * partial, 128, 128]]))
    if frame.profile and (transform := _to_srgb(frame.profile)):
        pixels = np.asarray(transform.apply(PIL.Image.fromarray(pixels)))
    return np.require(pixels, np.uint8, ["C", "W"])


def _palette(frame: Frame, header: Dataset) -> NDArray[np.uint8]:
    try:
        first = int(numbers(header, "RedPaletteColorLookupTableDescriptor")[1])
        table = apply_color_lut(frame.stored_values().clip(first), header)[:, :3]
    except Exception as error:  # pydicom raises many types on a malformed table
        raise DamagedImage("The colour palette is missing or damaged.") from error
    if table.itemsize == 2 and header.original_encoding[1] is False:
        table = table.byteswap()
    # Some writers put 8-bit entries in 16-bit words.
    return np.ascontiguousarray(table >> 8 if table.max() > 255 else table, np.uint8)


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a broken profile, which viewers ignore too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), "RGB", "RGB", ImageCms.Intent.RELATIVE_COLORIMETRIC
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    cube = np.mgrid[0:256:17, 0:256:17, 0:256:17].reshape(3, 64, 64).T.astype(np.uint8)
    change = np.asarray(transform.apply(PIL.Image.fromarray(cube)), int) - cube
    return transform if np.abs(change).max() > 1 else None
