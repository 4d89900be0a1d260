"""A phantom's two breasts in the body plane, and how far treatment has made them differ."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from cadnode_cosmesis.anatomy import BREAST_POINTS, Points, resample_open
from cadnode_cosmesis.phantoms.shapes import enclosed_area, load_shape_model, smooth_curve

_CONTOUR_POINTS = 4 * (BREAST_POINTS - 1) + 1
_MIDLINE_GAP = 0.004
_LEAST_HANG = 0.45  # from the armpit down to the lower pole


@dataclass(frozen=True, eq=False)
class Breast:
    """One side, as dense curves. `sign` is that of its x: +1 for the patient's left."""

    sign: int
    contour: Points
    apex: Points
    areola: Points | None
    nipple: Points | None
    removed: bool = False

    @property
    def armpit(self) -> Points:
        """Where the arm leaves the chest."""
        return np.asarray(self.contour[0])

    @property
    def bottom(self) -> float:
        """The level of the lower pole."""
        return float(self.contour[:, 1].max())

    def flipped(self) -> Breast:
        """The same breast on the other side."""
        flip = np.array([-1.0, 1.0])
        return replace(
            self,
            sign=-self.sign,
            contour=self.contour * flip,
            apex=self.apex * flip,
            areola=None if self.areola is None else self.areola * flip,
            nipple=None if self.nipple is None else self.nipple * flip,
        )


@dataclass(frozen=True, eq=False)
class Pair:
    """Both breasts, folded to positive x, and their differences in size, shape and nipple."""

    untreated: Breast
    treated: Breast
    notch_offset: float
    size_difference: float
    shape_difference: float
    nipple_difference: float


def circle(centre: Points, radius: float | Points, count: int = 72) -> Points:
    """A ring about `centre`, with one radius or one for each point."""
    angle = np.arange(count) * (2 * np.pi / count)
    return np.asarray(centre + np.column_stack([radius * np.sin(angle), -radius * np.cos(angle)]))


def _contour(points: Points, medial_level: float) -> Points:
    """A dense contour that keeps to its own side and ends at `medial_level`."""
    points = points.copy()
    along = np.linspace(0, 1, len(points))
    points[:, 1] += (medial_level - points[-1, 1]) * np.clip((along - 0.7) / 0.3, 0, 1)
    contour = smooth_curve(points, _CONTOUR_POINTS)
    contour[:, 0] = _MIDLINE_GAP + np.logaddexp(0, contour[:, 0] * 100) / 100
    return resample_open(contour, _CONTOUR_POINTS)


def _dented(points: Points, depth: float, rng: np.random.Generator) -> Points:
    """Pull part of the outline inwards, as the scar of a wide excision does."""
    along = np.linspace(0, 1, len(points))
    dent = depth * np.exp(-(((along - rng.uniform(0.25, 0.65)) / rng.uniform(0.06, 0.12)) ** 2))
    inward = points.mean(axis=0) - points
    return np.asarray(points + dent[:, None] * inward / np.hypot(*inward.T)[:, None])


def _inside(point: Points, contour: Points, margin: float) -> Points:
    """Move a point towards the breast's middle until it is `margin` inside the contour."""
    outline, middle = contour.astype(np.float32), contour.mean(axis=0)
    for _ in range(60):
        if cv2.pointPolygonTest(outline, tuple(point), True) >= margin:
            break
        point = point + 0.03 * (middle - point)
    return point


def _breast(contour: Points, apex: Points, areola_radii: Points, nipple_radius: float) -> Breast:
    apex = _inside(apex, contour, nipple_radius + 0.025)
    offsets = contour - apex
    nearest = offsets[np.argmin(np.hypot(*offsets.T))]
    room = float(np.hypot(*nearest))
    # Near the outline the skin turns away from the camera, and foreshortens the areola.
    ring, outward = circle(np.zeros(2), areola_radii), nearest / room
    reach = ring @ outward
    squash = np.where(reach > 0, np.tanh(room / reach.max()) * 0.95, np.tanh(room / 0.2 + 0.6))
    ring += np.outer(reach * (squash - 1), outward)
    bearing = np.arctan2(ring[:, 1], ring[:, 0])
    edge = np.interp(bearing, np.arctan2(*offsets.T[::-1]), np.hypot(*offsets.T), period=2 * np.pi)
    ring *= np.minimum(1, 0.95 * edge / np.hypot(*ring.T))[:, None]
    areola = apex + gaussian_filter1d(ring, 1.5, axis=0, mode="wrap")
    return Breast(1, contour, apex, areola, circle(apex, nipple_radius))


def _shape_difference(first: Points, second: Points) -> float:
    """The distance between two contours once position and scale are taken out."""
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    return float(np.linalg.norm(a / np.linalg.norm(a) - b / np.linalg.norm(b)))


def sample_pair(rng: np.random.Generator, asymmetry: float, distortion: float) -> Pair:
    """Draw two breasts.

    `asymmetry` scales the difference that the shape model draws (1 is as in the real outlines),
    and `distortion`, from 0 to 1, dents the treated outline and deforms its areola.
    """
    model = load_shape_model()
    while True:
        shape = model.sample(rng, spread=1.1)
        middle = shape.mean(axis=0)
        shape = middle + asymmetry * (shape - middle)
        contours = shape[:, :BREAST_POINTS]
        if np.min(contours[..., 1].max(axis=1) - contours[:, 0, 1]) > _LEAST_HANG:
            break
    if rng.random() < 0.25:  # the real cases hold few small breasts
        pit_level = shape[:, :1, 1]
        hang = shape[:, :-1, 1] - pit_level
        shrink = max(rng.uniform(0.6, 0.85) / hang.max(), _LEAST_HANG / hang.max(axis=1).min())
        shape[:, :-1, 1] = pit_level + hang * min(1.0, shrink)
    # The real tracings end on the midline, level with the armpits.
    medial_level = float(shape[:, 0, 1].mean())
    dented = _dented(contours[1], 0.13 * distortion * rng.random(), rng)

    radius = rng.uniform(0.075, 0.19)
    nipple_radius = float(np.clip(radius * rng.uniform(0.2, 0.36), 0.024, 0.05))
    angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    radii = radius * (1 + rng.uniform(0, 0.08) * np.cos(2 * angle + rng.uniform(0, 6.3)))
    deformity = distortion * rng.random()
    waves = 0.18 * np.cos(2 * angle + rng.uniform(0, 6.3)) + 0.08 * np.cos(3 * angle) - 0.15
    untreated = _breast(_contour(contours[0], medial_level), shape[0, -2], radii, nipple_radius)
    treated = _breast(
        _contour(dented, medial_level), shape[1, -2], radii * (1 + deformity * waves), nipple_radius
    )
    areas = enclosed_area(untreated.contour), enclosed_area(treated.contour)
    return Pair(
        untreated,
        treated,
        notch_offset=float(shape[0, -1, 0]),
        size_difference=2 * abs(areas[0] - areas[1]) / sum(areas),
        shape_difference=_shape_difference(untreated.contour, treated.contour),
        nipple_difference=float(np.hypot(*(untreated.apex - treated.apex))) + 0.12 * deformity,
    )
