"""What the spatial features learn from a training set: the mean breast and the visual words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator
from skimage.measure import points_in_poly

from cadnode_cosmesis.anatomy import Points

WORDS = 20
_GRID_STEP = 0.02
_CELL = 0.1


@dataclass(frozen=True, eq=False)
class Reference:
    mean_shape: Points
    """30 landmarks in half inter-pit distances, from the armpit, with x growing outwards."""
    words: Points
    """20 visual words, in the units of `spatial.descriptors`."""

    @cached_property
    def grid(self) -> Points:
        """Evenly spaced points inside the mean shape."""
        low, high = self.mean_shape.min(axis=0), self.mean_shape.max(axis=0)
        axes = [np.arange(low[axis] + _GRID_STEP / 2, high[axis], _GRID_STEP) for axis in (0, 1)]
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        return np.asarray(points[points_in_poly(points, self.mean_shape)])

    @cached_property
    def warp(self) -> Points:
        """`warp @ landmarks` is the grid on a breast: a thin-plate spline is linear in its targets."""
        spline = RBFInterpolator(self.mean_shape, np.eye(len(self.mean_shape)), kernel="thin_plate_spline")
        return np.asarray(spline(self.grid))

    @cached_property
    def cell_means(self) -> NDArray[np.float64]:
        """`cell_means @ values` averages the grid's values in square cells, less those half empty."""
        corners = np.floor((self.grid - self.mean_shape.min(axis=0)) / _CELL)
        _, cell, sizes = np.unique(corners, axis=0, return_inverse=True, return_counts=True)
        kept = np.flatnonzero(sizes >= sizes.max() / 2)
        return np.asarray((cell.ravel() == kept[:, None]) / sizes[kept, None])
