"""Earth mover's distances, solved by POT."""

import os
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from cadnode_cosmesis.anatomy import Points

# POT imports every array library that is installed unless it is told not to, torch included.
for _backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
    os.environ.setdefault(f"POT_BACKEND_DISABLE_{_backend}", "1")

import ot  # noqa: E402

_SAMPLE = 512
_CUTS = 5


def emd(first: Points, second: Points) -> float:
    """The exact distance between two sets of equally heavy points, one point in each row."""
    if first.shape[1] == 1:
        return float(ot.wasserstein_1d(np.sort(first[:, 0]), np.sort(second[:, 0]), require_sort=False))
    weights = [np.full(len(points), 1 / len(points)) for points in (first, second)]
    return float(ot.emd2(*weights, cdist(first, second), center_dual=False, check_marginals=False))


def color_emd(first: Points, second: Points, seed: int) -> float:
    """The distance between two sets of pixels: exact in one channel, between signatures in more."""
    if first.shape[1] == 1:
        return emd(first, second)
    return emd(_signature(first, seed), _signature(second, seed))


def _signature(colors: Points, seed: int) -> Points:
    """The means of 32 equally heavy cells, by median cut of an evenly spaced sample."""
    channels = np.ascontiguousarray(colors[(_places(seed) * len(colors)).astype(np.intp)].T)
    for cut in range(_CUTS):
        cells, each = channels.reshape(len(channels), 2**cut, -1), np.arange(2**cut)
        spread = np.einsum("ijk,ijk->ij", cells, cells) - cells.sum(axis=2) ** 2 / cells.shape[2]
        order = cells[spread.argmax(axis=0), each].argsort(axis=1) + each[:, None] * cells.shape[2]
        channels = channels.take(order.ravel(), axis=1)
    return np.asarray(channels.reshape(len(channels), 2**_CUTS, -1).mean(axis=2).T)


@lru_cache(maxsize=1)
def _places(seed: int) -> Points:
    return (np.arange(_SAMPLE) + np.random.default_rng(seed).random(_SAMPLE)) / _SAMPLE
