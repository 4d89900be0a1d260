"""All that is measured before anything is learned, so that every fold can share it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from cadnode.sdk import DamagedImage, InputError, NotAnImage, Refusal, open_image

from ..inference.arrays import PIXEL_MM, Array, blur, disk, enlarge, resize
from ..inference.breast import CELL, Breast, Frame, find_breast
from ..inference.noise import COARSE, Equalised, band_pass, equalise
from ..inference.spots import Spots, find_spots
from .dataset import Case
from .lookalikes import draw_lookalike
from .simulate import TILE_SIDE, Drawing, Kind, draw_cluster, transplant

PATCH_SPACING_MM = 0.05

_SITES = 18
_SITE_GAP_MM = 18
_REACH = 20  # working pixels around an inserted object within which spots are measured anew
_VISIBLE_BODY = 4.0
_VISIBLE_PEAK = np.log(4.0)


@dataclass(frozen=True)
class Insertion:
    """A simulated object, as the change that it alone makes to its host's spots."""

    spots: Spots
    on_object: Array
    """Which of `spots` lie on the object."""
    replaces: Array
    """The rows of the host's spots that `spots` stand in for."""
    kind: Kind
    copy: int
    """Which simulated copy of the host it lies in."""

    @property
    def is_cluster(self) -> bool:
        return self.kind in ("cluster", "transplant")

    @property
    def visible(self) -> int:
        """How many of its spots stand clear of the noise."""
        return int((self.spots.measure("peak")[self.on_object] > _VISIBLE_PEAK).sum())


@dataclass(frozen=True)
class Observation:
    case: Case
    frame: Frame
    spots: Spots
    boxes_mm: Array
    """The marked clusters, as rows of x0, y0, x1, y1 in the spots' frame."""
    insertions: tuple[Insertion, ...]


def observe(case: Case, templates: Sequence[Array], copies: int, seed: int) -> Observation:
    """Measure the image and, unless it is positive, `copies` of it with simulated objects."""
    breast = find_breast(case.image.gray(), case.spacing_mm)
    image = equalise(breast)
    spots = find_spots(breast, image)
    corners = breast.frame.from_image(np.reshape(case.boxes, (-1, 2, 2)))
    random = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    insertions = [
        insertion
        for copy in range(0 if case.boxes else copies)
        for insertion in _simulate(breast, image, spots, templates, random, copy)
    ]
    return Observation(case, breast.frame, spots, np.sort(corners, axis=1).reshape(-1, 4), tuple(insertions))


def lift_templates(paths: Sequence[Path]) -> list[Array]:
    """The calcifications of each crop that clearly shows three or more, without their tissue."""
    templates = []
    for path in paths:
        try:
            crop = open_image(path).gray()
        except (NotAnImage, DamagedImage, Refusal) as error:
            raise InputError(f"{path} cannot be read: {error}") from error
        crop = resize(crop, tuple(max(1, round(n * PATCH_SPACING_MM / PIXEL_MM)) for n in crop.shape))
        band = band_pass(crop)
        noise = max(1.4826 * float(np.median(np.abs(band))), 1e-6)
        cores = (band > 4 * noise).astype(np.uint8)
        count, _, stats, _ = cv2.connectedComponentsWithStats(cores)
        if count > 3 and stats[1:, cv2.CC_STAT_AREA].max() < 60:
            tissue = blur(cv2.medianBlur(cv2.medianBlur(blur(crop, 1), 5), 5), 1)
            tissue = blur(cv2.morphologyEx(tissue, cv2.MORPH_OPEN, disk(6)), 2)
            mask = blur(cv2.dilate(cores, disk(2)).astype(np.float32), 1)
            templates.append(np.maximum(crop - tissue - noise, 0) * mask / noise)
    return templates


def _simulate(
    breast: Breast, image: Equalised, host: Spots, templates: Sequence[Array], random: Generator, copy: int
) -> list[Insertion]:
    added = np.zeros(np.add(breast.pixels.shape, TILE_SIDE), np.float32)
    drawn: list[tuple[Array, Drawing]] = []
    for x, y in _sites(breast, image, random):
        lot = random.random()
        if templates and lot > 0.82:
            drawing = transplant(random, templates[int(random.integers(len(templates)))], breast.native_mm)
        else:
            drawing = (draw_lookalike if lot < 0.2 else draw_cluster)(random, breast.native_mm)
        added[y : y + TILE_SIDE, x : x + TILE_SIDE] += drawing.pixels
        drawn.append((np.array([x, y]) - TILE_SIDE // 2, drawing))
    middle = slice(TILE_SIDE // 2, -TILE_SIDE // 2)
    pixels = breast.pixels + added[middle, middle] * enlarge(image.noise, breast.pixels.shape)
    changed = replace(breast, pixels=pixels)
    spots = find_spots(changed, equalise(changed))

    insertions = []
    for corner, drawing in drawn:
        bodies = (drawing.bodies > _VISIBLE_BODY).astype(np.uint8)
        near = cv2.distanceTransform(1 - bodies, cv2.DIST_L2, 3) < _REACH
        own = spots[_lie_on(near, corner, spots)]
        on_object = _lie_on(bodies > 0, corner, own)
        insertion = Insertion(own, on_object, np.flatnonzero(_lie_on(near, corner, host)), drawing.kind, copy)
        # A cluster that nobody could see would teach the model to mark plain tissue.
        if insertion.visible >= (3 if insertion.is_cluster else 1):
            insertions.append(insertion)
    return insertions


def _sites(breast: Breast, image: Equalised, random: Generator) -> list[Array]:
    """Well-separated pixels in the breast, more often in central glandular tissue, where clusters arise."""
    cells = np.argwhere(breast.depth_mm > 5)
    density = image.density[tuple((cells * (CELL // COARSE)).T)]
    sites: list[Array] = []
    off_axis = cells[:, 0] / len(breast.depth_mm) - 0.5
    depth = np.minimum(breast.depth_mm[tuple(cells.T)], 20)
    weights = (0.15 + density) * depth * np.exp(-((off_axis / 0.3) ** 2))
    for row in random.choice(len(cells), 3 * _SITES, p=weights / weights.sum()):
        site = cells[row, ::-1] * CELL
        if all(np.hypot(*(site - other)) * PIXEL_MM > _SITE_GAP_MM for other in sites):
            sites.append(site)
    return sites[:_SITES]


def _lie_on(mask: Array, corner: Array, spots: Spots) -> Array:
    xy = np.round(spots.xy_mm / PIXEL_MM).astype(int) - corner
    within = ((xy >= 0) & (xy < TILE_SIDE)).all(axis=1)
    within[within] = mask[xy[within, 1], xy[within, 0]]
    return np.asarray(within)
