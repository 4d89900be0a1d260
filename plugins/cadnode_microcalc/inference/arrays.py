"""Array types and the few filters that every stage shares."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PIXEL_MM = 0.1
"""Every image is resampled to this pixel size, so that one model serves every detector."""


def blur(image: Array, sigma: float) -> Array:
    """Gaussian smoothing, with `sigma` in pixels."""
    size = 2 * int(3 * sigma + 0.5) + 1
    return cv2.GaussianBlur(image, (size, size), sigma, borderType=cv2.BORDER_REFLECT)


def resize(image: Array, shape: tuple[int, ...]) -> Array:
    """Resample to `shape`, by area where an axis shrinks and by cubics where it grows."""
    rows, columns = shape
    shrunk = min(columns, image.shape[1]), min(rows, image.shape[0])
    if shrunk != image.shape[::-1]:
        image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    if image.shape != shape:
        image = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return image


def shrink(image: Array, factor: int) -> Array:
    """Means of square blocks."""
    return resize(image, (max(1, image.shape[0] // factor), max(1, image.shape[1] // factor)))


def enlarge(image: Array, shape: tuple[int, ...]) -> Array:
    """Undo `shrink` for a smooth map."""
    return cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def disk(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def windows(image: Array, rows: Array, columns: Array, half: int) -> Array:
    """The square of side `2 * half + 1` around each pixel, mirrored at the image's edge."""
    padded = cv2.copyMakeBorder(image, half, half, half, half, cv2.BORDER_REFLECT)
    side = 2 * half + 1
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, (side, side))[rows, columns])
