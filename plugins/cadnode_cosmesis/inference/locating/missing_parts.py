"""Where a missing nipple or areola is taken to be (the paper's Algorithm 2)."""

from __future__ import annotations

from cadnode_cosmesis.anatomy import Points


def pseudo_centres(breast: Points, areola: Points | None, nipple: Points | None) -> tuple[Points, Points]:
    """Return the centres of the areola and the nipple, each the mean of its landmarks.

    A missing one takes the other's centre. When both are missing, they take the breast's.
    """
    present = [ring for ring in (areola, nipple) if ring is not None] or [breast]
    return present[0].mean(axis=0), present[-1].mean(axis=0)
