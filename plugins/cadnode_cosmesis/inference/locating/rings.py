"""The smooth outline that a ring's few landmarks stand for."""

from __future__ import annotations

import numpy as np

from cadnode_cosmesis.anatomy import Points


def rounded(ring: Points, factor: int = 20) -> Points:
    """The closed curve through a ring's points, with `factor` times as many."""
    spectrum = np.fft.rfft(ring, axis=0)
    spectrum[-1] /= 2 - len(ring) % 2
    return np.asarray(np.fft.irfft(spectrum, factor * len(ring), axis=0) * factor)
