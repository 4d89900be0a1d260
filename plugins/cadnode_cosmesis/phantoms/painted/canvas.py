"""Brushes that take points and widths in the body plane's unit."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from cadnode_cosmesis.anatomy import Points, apply_affine
from cadnode_cosmesis.phantoms.camera import Raster
from cadnode_cosmesis.phantoms.marks import Mark

_SHIFT = 4  # bits of a coordinate that OpenCV reads as a fraction of a pixel
_SPILL = 0.65  # pixels by which OpenCV's smooth edge overshoots an outline


def _inset(outline: Points, distance: float) -> Points:
    """Move each corner of an outline inwards."""
    wrapped = np.concatenate([outline[-1:], outline, outline[:1]])
    normals = (wrapped[2:] - wrapped[:-2])[:, ::-1] * [1, -1]
    outwards = np.sign(np.vdot(normals, outline)) / (np.hypot(*normals.T) + 1e-12)
    return np.asarray(outline - distance * outwards[:, None] * normals)


def ramp(values: Raster, start: float, end: float) -> Raster:
    """A smooth step from 0 at `start` to 1 at `end`."""
    t = np.clip((values - float(start)) / float(end - start), 0, 1)
    return np.asarray(t * t * (3 - 2 * t))


def mix(under: Raster, over: Raster, alpha: Raster) -> Raster:
    """Lay one picture over another, with an opacity from 0 to 1 for each pixel."""
    return cv2.blendLinear(over, under, alpha, 1 - alpha)


@dataclass(frozen=True, eq=False)
class Canvas:
    """A grid of pixels, and the affine map from the body plane onto it."""

    width: int
    height: int
    matrix: Points

    @property
    def scale(self) -> float:
        """Pixels to the unit."""
        return float(np.hypot(*self.matrix[:, 1]))

    def reduced(self, longest: int) -> Canvas:
        """The same view in fewer pixels."""
        factor = min(1.0, longest / max(self.width, self.height))
        width, height = round(self.width * factor), round(self.height * factor)
        return Canvas(width, height, self.matrix * [[width / self.width], [height / self.height]])

    def fit(self, raster: Raster) -> Raster:
        """Stretch a picture of the same view to this canvas."""
        return cv2.resize(raster, (self.width, self.height), interpolation=cv2.INTER_LINEAR)

    def plane(self) -> tuple[Raster, Raster]:
        """Each pixel's x and y in the body plane."""
        inverse = cv2.invertAffineTransform(self.matrix).astype(np.float32)
        u = np.arange(self.width, dtype=np.float32) + 0.5
        v = np.arange(self.height, dtype=np.float32)[:, None] + 0.5
        x, y = (row[0] * u + (row[1] * v + row[2]) for row in inverse)
        return x, y

    def _fixed(self, points: Points) -> Raster:
        return np.asarray(np.rint((apply_affine(points, self.matrix) - 0.5) * 2**_SHIFT), np.int32)

    def fill(self, *outlines: Points) -> Raster:
        """The coverage of the outlines' union, from 0 to 1."""
        mask = np.zeros((self.height, self.width), np.uint8)
        for outline in outlines:
            cv2.fillPoly(mask, [self._fixed(_inset(outline, _SPILL / self.scale))], 255, cv2.LINE_AA, _SHIFT)
        return np.asarray(mask * np.float32(1 / 255))

    def stroke(self, lines: list[Points], width: float) -> Raster:
        """The coverage of lines. One thinner than a pixel comes out fainter instead."""
        mask = np.zeros((self.height, self.width), np.uint8)
        pixels = width * self.scale
        fixed = [self._fixed(line) for line in lines]
        cv2.polylines(mask, fixed, False, 255, max(1, round(pixels - 0.5)), cv2.LINE_AA, _SHIFT)
        return np.asarray(mask * np.float32(min(1.0, pixels) / 255))

    def soften(self, raster: Raster, sigma: float) -> Raster:
        """A Gaussian blur, by box filters once it is wide."""
        pixels = sigma * self.scale
        if pixels < 3:
            return cv2.GaussianBlur(raster, (0, 0), max(pixels, 0.3))
        box = (2 * round(pixels * 1.22 - 0.5) + 1,) * 2
        return cv2.blur(cv2.blur(raster, box), box)

    def around(self, points: Points, margin: float) -> tuple[Canvas, tuple[slice, slice]] | None:
        """The part of the canvas near some points and its place, or None if there is none."""
        pixels, pad = apply_affine(points, self.matrix), margin * self.scale + 3
        left, top = np.maximum(pixels.min(axis=0) - pad, 0).astype(int)
        right, low = np.minimum(pixels.max(axis=0) + pad, [self.width, self.height]).astype(int)
        if right <= left or low <= top:
            return None
        part = Canvas(right - left, low - top, self.matrix - [[0, 0, left], [0, 0, top]])
        return part, (slice(top, low), slice(left, right))

    def apply(self, picture: Raster, mark: Mark, shade: Raster) -> None:
        """Paint a mark on an 8-bit picture. `shade` lights it if it is opaque."""
        nearby = self.around(mark.points, mark.width + 2.5 * mark.softness)
        if nearby is None:
            return
        part, place = nearby
        cover = part.stroke([mark.points], mark.width) if mark.width else part.fill(mark.points)
        if mark.softness:
            cover = part.soften(cover, mark.softness)
        if mark.opaque:
            lit = cv2.merge([cv2.convertScaleAbs(shade[place], alpha=255 * c) for c in mark.colour])
        else:
            lit = cv2.transform(picture[place], np.diag(mark.colour))
        picture[place] = mix(picture[place], lit, cover * float(mark.opacity))
