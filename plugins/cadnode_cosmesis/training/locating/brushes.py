"""Random strokes, fields and colours, for the pictures that training makes up."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.inference.locating.views import Floats

Shape = tuple[int, ...]
_SKINS = np.array([[250, 224, 208], [226, 178, 150], [186, 132, 96], [124, 80, 56], [58, 38, 30]])


def floats(values: ArrayLike) -> Floats:
    """Single precision, which OpenCV and torch both take."""
    return np.asarray(values, dtype=np.float32)


def as_floats(pixels: ArrayLike) -> Floats:
    """From eight bits to 0 to 1."""
    return floats(floats(pixels) / 255)


def chance(rng: Generator, probability: float) -> bool:
    """Toss a loaded coin."""
    return bool(rng.random() < probability)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number whose every doubling is as likely as the next."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Generator, probability: float, low: float, high: float) -> float:
    """The strength of an effect that is often left out."""
    return rng.uniform(low, high) if chance(rng, probability) else 0.0


def skin_colour(rng: Generator) -> Floats:
    """Any tone from the lightest to the darkest, in 0 to 1."""
    place = rng.uniform(0, len(_SKINS) - 1)
    tone = [np.interp(place, range(len(_SKINS)), channel) for channel in _SKINS.T]
    return floats(np.array(tone) / 255 * rng.normal(1, 0.03, 3))


def any_colour(rng: Generator) -> Floats:
    """Mostly muted, as walls and drapes are."""
    return floats(np.clip(rng.uniform(0.03, 1) + rng.normal(0, log_uniform(rng, 0.02, 0.3), 3), 0, 1))


def blur(image: Floats, sigma: float) -> Floats:
    """A Gaussian blur; a wide one by two box filters, whose cost does not grow."""
    if sigma < 0.3:
        return image
    if sigma < 2.5:
        return floats(cv2.GaussianBlur(image, (0, 0), sigma))
    box = (int(sigma * 1.22) * 2 + 1,) * 2
    return floats(cv2.blur(cv2.blur(image, box), box))


def field(rng: Generator, shape: Shape, cells: float) -> Floats:
    """Smooth noise of about unit size, with about `cells` bumps across."""
    coarse = rng.standard_normal((int(cells) + 2, int(cells) + 2), dtype=np.float32)
    return floats(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))


@cache
def _white_noise() -> Floats:
    return np.random.default_rng(0).standard_normal(1 << 20, dtype=np.float32)


def grain(rng: Generator, shape: Shape) -> Floats:
    """White noise, cut from a stock because drawing it afresh costs more than the picture."""
    stock, count = _white_noise(), int(np.prod(shape))
    start = rng.integers(len(stock))
    return np.take(stock, np.arange(start, start + count), mode="wrap").reshape(shape)


@cache
def _spline_weights(knots: int, count: int) -> Points:
    spline = CubicSpline(np.linspace(0, 1, knots), np.eye(knots), bc_type="natural")
    return np.asarray(spline(np.linspace(0, 1, count)), dtype=np.float64)


def curve(points: ArrayLike, count: int = 40) -> Points:
    """A smooth line through some points."""
    knots = np.asarray(points, dtype=np.float64)
    return _spline_weights(len(knots), count) @ knots


def ellipse(rng: Generator, centre: ArrayLike, radius: float, irregularity: float) -> Points:
    """A ring that is neither quite round nor quite smooth."""
    angle = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    reach = np.full_like(angle, radius)
    for lobes, share in ((2, 1.0), (3, 0.3), (5, 0.15)):
        phase = rng.uniform(0, 2 * np.pi)
        reach *= 1 + rng.uniform(0, irregularity) * share * np.cos(lobes * angle + phase)
    return np.asarray(np.add(centre, reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])))


def _fixed(points: ArrayLike) -> NDArray[np.int32]:
    return np.asarray(np.round((np.asarray(points) - 0.5) * 16), dtype=np.int32)


def area(shape: Shape, polygon: ArrayLike) -> Floats:
    """How much of each pixel a polygon covers."""
    # OpenCV fills every pixel that the edge touches, so draw large and shrink.
    large = np.zeros((2 * shape[0], 2 * shape[1]), np.uint8)
    cv2.fillPoly(large, [_fixed(np.asarray(polygon) * 2)], (255,), shift=4)
    return as_floats(cv2.resize(large, (shape[1], shape[0]), interpolation=cv2.INTER_AREA))


def stroke(shape: Shape, line: ArrayLike, width: float, strength: ArrayLike = 1.0) -> Floats:
    """A line, whose strength may change from point to point."""
    mask, points = np.zeros(shape[:2], np.uint8), _fixed(line).tolist()
    levels = (np.broadcast_to(strength, len(points)) * 255).tolist()
    for start, end, level in zip(points, points[1:], levels, strict=False):
        cv2.line(mask, start, end, (level,), max(1, round(width)), cv2.LINE_AA, 4)
    return as_floats(mask)


def cover(image: Floats, colour: ArrayLike, opacity: Floats) -> None:
    """Paint over an image, in place."""
    paint = np.ascontiguousarray(np.broadcast_to(floats(colour), image.shape))
    image[:] = cv2.blendLinear(paint, image, floats(opacity), floats(1 - opacity))


def tint(image: Floats, factors: ArrayLike, opacity: Floats) -> None:
    """Multiply an image's channels, in place, so that its shading shows through."""
    for channel, factor in enumerate(np.broadcast_to(factors, 3).tolist()):
        image[..., channel] *= 1 + (factor - 1) * opacity


def scribble(rng: Generator, image: Floats, centre: Points, unit: float) -> None:
    """A scar, a pen line, a ring, a mole or a patch of changed skin near `centre`."""
    reach = int(0.6 * unit)
    left, top = np.maximum(centre.astype(int) - reach, 0)
    window, middle = image[top : top + 2 * reach, left : left + 2 * reach], centre - (left, top)
    if min(window.shape[:2]) < 4:
        return
    kind, shape = rng.integers(6), window.shape
    scar = rng.uniform(0.5, 1.3) * np.array([1, *[rng.uniform(0.7, 1)] * 2])
    ink = scar if chance(rng, 0.5) else rng.uniform(0.05, 0.9, 3)
    width = unit * rng.uniform(0.005, 0.03)
    if kind <= 2:
        along = rng.normal(0, 0.15 * unit, 2)
        line = curve([middle - along, middle + rng.normal(0, 0.04 * unit, 2), middle + along], 10)
        tint(window, ink, blur(stroke(shape, line, width), rng.uniform(0, 0.012) * unit))
    elif kind == 3:
        ring = ellipse(rng, middle, unit * rng.uniform(0.04, 0.3), 0.2)[: rng.integers(20, 49)]
        tint(window, rng.uniform(0.05, 0.9, 3), stroke(shape, ring, width / 2))
    elif kind == 4:
        mole = area(shape, ellipse(rng, middle, unit * rng.uniform(0.004, 0.018), 0.2))
        tint(window, ink * 0.6, mole)
    else:
        patch = area(shape, ellipse(rng, middle, unit * rng.uniform(0.15, 0.35), 0.35))
        tint(window, np.sqrt(scar), blur(patch, rng.uniform(0.04, 0.1) * unit))
