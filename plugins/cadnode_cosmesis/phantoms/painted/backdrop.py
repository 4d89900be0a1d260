"""What stands behind a painted figure: a wall or a curtain, and a room's clutter."""

from __future__ import annotations

import cv2
import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.phantoms.camera import Raster

_WALLS = ((0.15, 0.3, 0.6), (0.45, 0.65, 0.8), (0.2, 0.45, 0.38), (0.9, 0.9, 0.88), (0.07, 0.07, 0.08))


def backdrop(width: int, height: int, skin: Points, rng: np.random.Generator) -> Raster:
    """An 8-bit picture of a background. One in six is close to the skin's own colour."""
    choices = (
        np.array(_WALLS[rng.choice(len(_WALLS))]) + rng.normal(0, 0.04, 3),
        rng.uniform(0.15, 0.95) * rng.uniform(0.7, 1, 3),
        skin * rng.uniform(0.75, 1.25) + rng.normal(0, 0.03, 3),
    )
    colour = choices[rng.choice(3, p=[0.5, 0.33, 0.17])]
    wash = colour * (1 + rng.normal(0, rng.uniform(0, 0.14), (3, 3, 1)))
    wall: Raster = cv2.resize(wash.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.2:
        pleats = rng.normal(1, rng.uniform(0.04, 0.2), (2, rng.integers(10, 40))).astype(np.float32)
        wall *= cv2.resize(pleats, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    for _ in range(rng.integers(1, 9) if rng.random() < 0.35 else 0):
        corner = rng.uniform(-0.1, 1, 2) * [width, height]
        extent = rng.uniform(0.1, 0.8, 2) ** 2 * [width, height]
        paint = (rng.uniform(0.1, 1) * rng.uniform(0.55, 1, 3)).tolist()
        if rng.random() < 0.8:
            cv2.rectangle(
                wall, corner.astype(int).tolist(), (corner + extent).astype(int).tolist(), paint, -1
            )
        else:
            cv2.circle(wall, corner.astype(int).tolist(), int(extent[0] / 4), paint, -1)
    return cv2.convertScaleAbs(cv2.GaussianBlur(wall, (0, 0), width / 300), alpha=255)
