"""Marks and words on pictures."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from cadnode.reports._marks import Color, Mark
from cadnode.sdk import Point

Picture = NDArray[np.uint8]

_SUBPIXEL_BITS = 4
_HALO: Color = (0, 0, 0)


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, from matplotlib's files; importing matplotlib itself would take a second."""
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' if bold else ''}.ttf"
    path = str(distribution("matplotlib").locate_file(name))
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def resized(picture: Picture, width: int, height: int) -> Picture:
    shrinks = width < picture.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(picture, (max(width, 1), max(height, 1)), interpolation=method), np.uint8)


def with_marks(
    picture: Picture, marks: Sequence[Mark], extent: Point, origin: Point = (0, 0), captions: int = 0
) -> Picture:
    """An RGB copy with the marks drawn, and captions of that font size.

    The picture shows the part of the stored image that starts at `origin` and is `extent` wide and high.
    """
    canvas = np.dstack([picture] * 3) if picture.ndim == 2 else np.array(picture, order="C")
    size = np.array(canvas.shape[1::-1])
    width = max(1 if size.max() < 250 else 2, round(size.max() / 700))
    paths = [np.clip((np.array(mark.path) - origin) / extent, -1, 2) * size for mark in marks]
    for halo in (True, False):
        for mark, path in zip(marks, paths, strict=True):
            # OpenCV counts from the first pixel's centre.
            fixed = np.round((path - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
            color, extra = (_HALO, 2) if halo else (mark.color, 0)
            if len(path) == 1:
                radius = (2 * width + extra) << _SUBPIXEL_BITS
                cv2.circle(canvas, fixed[0].tolist(), radius, color, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
            else:
                cv2.polylines(canvas, [fixed], False, color, width + extra, cv2.LINE_AA, _SUBPIXEL_BITS)
    if not captions or not any(mark.caption for mark in marks):
        return canvas
    page = Pillow.fromarray(canvas)
    taken = [
        (*path.min(axis=0), *path.max(axis=0))
        for mark, path in zip(marks, paths, strict=True)
        if mark.caption
    ]
    for mark, box in zip((mark for mark in marks if mark.caption), list(taken), strict=True):
        taken.append(_caption(page, mark, box, taken, font(captions, bold=True)))
    return np.array(page)


def _caption(
    page: Pillow.Image,
    mark: Mark,
    box: tuple[float, ...],
    taken: Sequence[tuple[float, ...]],
    face: ImageFont.FreeTypeFont,
) -> tuple[float, ...]:
    """Write beside the box, where it covers the least of any mark or caption. Returns its own box."""
    left, top, right, bottom = box
    width, height = face.getlength(mark.caption), face.size
    gap, x, y = height / 3, (left + right - width) / 2, (top + bottom - height) / 2
    above, below = top - gap - height, bottom + gap
    corners = [(x, above), (x, below), (right + gap, y), (left - gap - width, y)]
    corners += [
        (u, v)
        for v in (above, below, above - 1.2 * height, below + 1.2 * height)
        for u in (x, left, right - width)
    ]
    starts = np.maximum(np.minimum(corners, (page.width - width, page.height - height)), 0)[:, None]
    boxes = np.array(taken)
    shared = np.minimum(np.add(starts, (width, height)), boxes[:, 2:] + 2) - np.maximum(
        starts, boxes[:, :2] - 2
    )
    u, v = starts[shared.clip(0).prod(axis=2).sum(axis=1).argmin(), 0].tolist()
    place = (u, v, u + width, v + height)
    draw = ImageDraw.Draw(page)
    draw.text(place[:2], mark.caption, mark.color, face, anchor="lt", stroke_width=2, stroke_fill=_HALO)
    return place
