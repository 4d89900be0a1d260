"""A typical torso, for a reader to drag onto a photograph in which the locator found too little."""

import numpy as np

from cadnode.sdk import Region
from cadnode_cosmesis.anatomy import (
    AREOLA_POINTS,
    BREAST_POINTS,
    NIPPLE_POINTS,
    Anatomy,
    Points,
    resample_open,
)
from cadnode_cosmesis.regions import to_regions

# In half inter-pit distances, from midway between the armpits.
_LEFT_BREAST = [
    (1, 0), (1, 0.26), (1.03, 0.5), (0.99, 0.74), (0.82, 0.91), (0.57, 0.93),
    (0.35, 0.81), (0.17, 0.64), (0.06, 0.41), (0.03, 0.17), (0.02, 0),
]  # fmt: skip
_NIPPLE, _NOTCH = (0.7, 0.68), (0, -0.55)
_UNIT = 380  # pixels of a picture 1000 wide


def _ring(side: int, radius: float, count: int) -> Points:
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.asarray(np.multiply(_NIPPLE, (side, 1)) - radius * np.c_[np.sin(angle), np.cos(angle)])


def sketch() -> tuple[Region, ...]:
    left = resample_open(_LEFT_BREAST, BREAST_POINTS)
    rings = [
        _ring(side, *size) for size in ((0.13, AREOLA_POINTS), (0.04, NIPPLE_POINTS)) for side in (-1, 1)
    ]
    parts = [(500, 400) + _UNIT * points for points in (left * (-1, 1), left, *rings, np.array(_NOTCH))]
    return tuple(
        region.model_copy(update={"points": tuple((x / 1000, y / 1000) for x, y in region.points)})
        for region in to_regions(Anatomy(*parts), (1000, 1000))
    )
