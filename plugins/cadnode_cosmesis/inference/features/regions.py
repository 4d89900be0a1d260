"""Colour distances between matching regions: whole breasts, angular sectors and areolas."""

import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.inference.features.skin import Breast, Pair
from cadnode_cosmesis.inference.features.transport import color_emd

SPACES = {"L": [0], "A": [1], "B": [2], "AB": [1, 2], "LAB": [0, 1, 2]}
SECTORS = 13
_FEWEST_PIXELS = 10


def emd_global(pair: Pair, seed: int) -> dict[str, float]:
    return _distances("EMD-global", pair.left.colors, pair.right.colors, seed, ("AB", "LAB"))


def areola_emd(pair: Pair, seed: int) -> dict[str, float]:
    return _distances("ar&np-EMD", pair.left.areola, pair.right.areola, seed)


def angular_emd(pair: Pair, seed: int) -> dict[str, float]:
    """Sector 01 starts straight above the nipple, and the numbers run outwards, down and back."""
    features: dict[str, float] = {}
    for number, (left, right) in enumerate(zip(*map(_sectors, pair), strict=True), start=1):
        # Below a low nipple there may be no skin to see, and so nothing to compare.
        if min(len(left), len(right)) < _FEWEST_PIXELS:
            left = right = np.zeros((1, 3))
        features |= _distances(f"ang-sec-EMD_{number:02}", left, right, seed)
    return features


def _sectors(breast: Breast) -> list[Points]:
    rows, columns = np.nonzero(breast.skin)
    angle = np.arctan2(columns + 0.5 - breast.nipple[0], breast.nipple[1] - rows - 0.5)
    sector = np.floor(angle / (2 * np.pi) * SECTORS + 1e-9) % SECTORS
    colors = breast.colors
    return [colors[sector == number] for number in range(SECTORS)]


def _distances(
    name: str, left: Points, right: Points, seed: int, spaces: tuple[str, ...] = tuple(SPACES)
) -> dict[str, float]:
    return {
        f"{name}_{space}": color_emd(left[:, SPACES[space]], right[:, SPACES[space]], seed)
        for space in spaces
    }
