"""An image for people to look at."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cadnode.imaging.image import Image
from cadnode.imaging.pixels import shown


def displayed(image: Image, longest: int | None = None) -> NDArray[np.uint8]:
    """Grey or RGB as a viewer shows it, shrunk (never enlarged) to `longest` pixels a side.

    Of several frames it gives the first. Raises Refusal or DamagedImage.
    """
    pixels = shown(image.path, image.header, image.is_plain, image.for_processing)
    rows, columns = pixels.shape[:2]
    if longest is None or max(rows, columns) <= longest:
        return pixels
    scale = longest / max(rows, columns)
    size = max(1, round(columns * scale)), max(1, round(rows * scale))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
