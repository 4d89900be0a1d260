"""Shape and size of the breasts (section 5.3.1), and of the areolas and nipples (5.3.2)."""

from dataclasses import dataclass

import numpy as np

from cadnode_cosmesis.anatomy import Anatomy, Points
from cadnode_cosmesis.inference.geometry import (
    MIRROR,
    area,
    equal_arcs,
    perimeter,
    relative_difference,
)

# A nipple on the areola's very edge would make its ratios unbounded.
_LEAST_MARGIN = 0.1


def breast_features(anatomy: Anatomy) -> dict[str, float]:
    left, right = equal_arcs(anatomy.left_breast), equal_arcs(anatomy.right_breast)
    unit, areas = anatomy.half_inter_pit, (area(left), area(right))
    difference = abs(areas[0] - areas[1])
    return {
        "dBA_1": difference / unit**2,
        "dBA_2": difference / min(areas),
        "dBA_3": relative_difference(*areas),
        "dBBL": abs(float(left[:, 1].max() - right[:, 1].max())) / unit,
        "dP": procrustes_distance(left, right),
    }


def procrustes_distance(first: Points, second: Points) -> float:
    """The squared residual between shapes of unit size, after the best similarity or reflection."""
    centred = [shape - shape.mean(axis=0) for shape in (first, second)]
    a, b = (shape / np.linalg.norm(shape) for shape in centred)
    return max(0.0, 1 - float(np.linalg.svd(a.T @ b, compute_uv=False).sum()) ** 2)


@dataclass(frozen=True)
class _Areola:
    """An areola, or else its nipple (Figure 5). With neither it has no size, and is centred."""

    area: float = 0.0
    perimeter: float = 0.0
    width: float = 0.0
    height: float = 0.0
    medial_to_lateral: float = 1.0
    top_to_bottom: float = 1.0


def _areola(areola: Points | None, nipple: Points | None) -> _Areola:
    ring = nipple if areola is None else areola
    if ring is None:
        return _Areola()
    size = np.ptp(ring, axis=0)
    place = np.full(2, 0.5)
    if areola is not None and nipple is not None:
        place = (nipple.mean(axis=0) - ring.min(axis=0)) / np.maximum(size, 1e-9)
        place = place.clip(_LEAST_MARGIN, 1 - _LEAST_MARGIN)
    return _Areola(area(ring), perimeter(ring), *size.tolist(), *(place / (1 - place)).tolist())


def areola_features(anatomy: Anatomy) -> dict[str, float]:
    left = _areola(anatomy.left_areola, anatomy.left_nipple)
    rings = (anatomy.right_areola, anatomy.right_nipple)
    right = _areola(*(None if ring is None else ring * MIRROR for ring in rings))
    fatness = abs(abs(left.height - left.width) - abs(right.height - right.width))
    diagonals = float(np.hypot(left.height, left.width) + np.hypot(right.height, right.width))
    across = abs(left.medial_to_lateral - right.medial_to_lateral)
    down = abs(left.top_to_bottom - right.top_to_bottom)
    return {
        "dAA": relative_difference(left.area, right.area),
        "dAP": relative_difference(left.perimeter, right.perimeter),
        "dAH": relative_difference(left.height, right.height),
        "dAW": relative_difference(left.width, right.width),
        "dAS": 4 * fatness / diagonals if diagonals > 0 else 0.0,
        "dLNL_x": across,
        "dLNL_y": down,
        "dLNL_norm": float(np.hypot(across, down)),
    }
