"""Removal of pen marks and tattoos by the density of colours (section 5.2.3)."""

import cv2
import numpy as np
from numpy.typing import NDArray

_BANDWIDTH = 1.5  # of the Gaussian kernel, in units of a* and b*
# Thresholds, as shares of the peak density. A scar is as rare a colour as ink, so the one
# threshold that removes ink would remove scars too. Colours that skin can take get a lower one.
_RARE_INK = 0.2
_RARE_SKIN = 0.0005
_SKIN_HUES = (10.0, 100.0)  # degrees in the a*b* plane, from pink to yellow
_LEAST_CHROMA = 0.4  # of the breast's median
_STROKE_WINDOW = 11  # pixels
_STROKE_DEPTH = 8.0  # in L*
_REDDENING = 1.2


def find_marks(lab: NDArray[np.float32], skin: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pixels of the skin are ink."""
    ink = _rare_colors(lab, skin) | _dark_strokes(lab, skin)
    # A stroke's edge is a blend of ink and skin.
    grown: NDArray[np.bool_] = (cv2.dilate(ink.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0) & skin
    # What covers half the breast is its texture, or the camera's noise.
    return grown if grown.sum() < skin.sum() / 2 else np.zeros_like(skin)


def _rare_colors(lab: NDArray[np.float32], skin: NDArray[np.bool_]) -> NDArray[np.bool_]:
    ab = lab[skin][:, 1:]
    rows, columns = np.rint(ab + 128).clip(0, 255).astype(np.intp).T
    counts = np.bincount(rows * 256 + columns, minlength=256 * 256).reshape(256, 256)
    density = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), _BANDWIDTH)
    hue, chroma = np.degrees(np.arctan2(ab[:, 1], ab[:, 0])), np.hypot(*ab.T)
    natural = (hue > _SKIN_HUES[0]) & (hue < _SKIN_HUES[1]) & (chroma > _LEAST_CHROMA * np.median(chroma))
    rare = np.zeros_like(skin)
    rare[skin] = density[rows, columns] < np.where(natural, _RARE_SKIN, _RARE_INK) * density.max()
    return rare


def _dark_strokes(lab: NDArray[np.float32], skin: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Black or thin ink hardly shows in a* and b*. It darkens the skin and, unlike a scar, adds no red."""
    scale, offset = np.array([2.55, 2.0, 2.0]), np.array([0.0, 100.0, 100.0])
    levels = np.rint(lab * scale + offset).clip(0, 255).astype(np.uint8)
    around = (cv2.medianBlur(levels, _STROKE_WINDOW) - offset) / scale
    darker = skin & (lab[..., 0] < around[..., 0] - _STROKE_DEPTH)
    strokes = cv2.connectedComponents(darker.astype(np.uint8))[1].astype(np.intp)
    # Mere darkening scales a* as it does L* + 16. Each stroke is judged whole, since a pixel is noisy.
    own, nearby = (
        np.bincount(strokes.ravel(), (c[..., 1] / (c[..., 0] + 16)).ravel()) for c in (lab, around)
    )
    return np.asarray(darker & (own < _REDDENING * nearby)[strokes])
