"""A Gaussian model of both breasts' outlines, the nipples and the notch, and its fitting.

Shapes lie in the body plane: the unit is half the inter-pit distance, x = 0 is the midline,
y = 0 is the notch's level, and y grows downwards. Each side is folded over to positive x.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from cadnode_cosmesis.anatomy import BREAST_POINTS, Points, resample_open

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).with_name("shape_model.npz")
_MODES = 20
_ROWS = BREAST_POINTS + 2  # the contour, the nipple, the notch


@cache
def _spline_weights(knots: int) -> Points:
    spline = CubicSpline(np.linspace(0, 1, knots), np.eye(knots), bc_type="natural")
    return np.asarray(spline(np.linspace(0, 1, 8 * knots)))


def smooth_curve(points: Points, count: int) -> Points:
    """Points at equal arcs on the natural cubic spline through `points`."""
    return resample_open(_spline_weights(len(points)) @ points, count)


def enclosed_area(contour: Points) -> float:
    """The area inside a contour that a chord closes."""
    x, y = contour.T
    return abs(float(x @ np.roll(y, -1) - y @ np.roll(x, -1))) / 2


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A mean and principal modes, each mode one standard deviation long.

    A shape is an array of 2 sides (the larger breast first) x 32 rows x [x, y].
    """

    mean: Points
    modes: Points
    cases: int
    explained: float

    def sample(self, rng: np.random.Generator, spread: float = 1.0) -> Points:
        """Draw one shape. The tails are cut, where a linear model folds contours over."""
        weights = np.clip(rng.normal(0, spread, len(self.modes)), -2.6, 2.6)
        shape: Points = self.mean + np.tensordot(weights, self.modes, 1)
        return shape

    def save(self, path: Path) -> None:
        """Write the statistics, which hold no case's own weights."""
        np.savez_compressed(
            path,
            version=FORMAT_VERSION,
            mean=self.mean.astype(np.float32),
            modes=self.modes.astype(np.float32),
            cases=self.cases,
            explained=self.explained,
        )


@cache
def load_shape_model(path: Path = SHIPPED_MODEL) -> ShapeModel:
    """Read a model that `ShapeModel.save` wrote."""
    with np.load(path) as stored:
        if stored["version"] > FORMAT_VERSION:
            raise ValueError(f"{path} is a shape model from a later release")
        return ShapeModel(
            stored["mean"].astype(np.float64),
            stored["modes"].astype(np.float64),
            int(stored["cases"]),
            float(stored["explained"]),
        )


def folded_shape(tracing: dict[str, Any]) -> Points:
    """One line of an outlines file as a shape, with the patient's right side first."""
    notch = np.array(tracing["sternal_notch"], dtype=np.float64)
    shape = np.empty((2, _ROWS, 2))
    for rows, side in zip(shape, ("right", "left"), strict=True):
        rows[:BREAST_POINTS] = smooth_curve(np.array(tracing[f"{side}_breast"]), BREAST_POINTS)
        rows[BREAST_POINTS:] = tracing[f"{side}_nipple"], notch
    shape -= shape[:, BREAST_POINTS - 1, 0].mean(), notch[1]
    shape /= np.linalg.norm(shape[0, 0] - shape[1, 0]) / 2
    shape[0, :, 0] *= -1
    return shape


def fit_shape_model(outlines: Path) -> ShapeModel:
    """Fit the model to a JSON Lines file of tracings, whose ids are `<case>-<tracing>`.

    A case's tracings are averaged first, so the modes describe patients and not tracers.
    """
    tracings = defaultdict(list)
    for line in filter(str.strip, outlines.read_text(encoding="utf-8-sig").splitlines()):
        tracing = json.loads(line)
        tracings[tracing["id"].rsplit("-", 1)[0]].append(folded_shape(tracing))
    if len(tracings) <= _MODES:
        raise ValueError(f"{outlines} has {len(tracings)} cases; the model needs {_MODES + 1}")
    cases = [np.mean(shapes, axis=0) for shapes in tracings.values()]
    shapes = np.array([sorted(case, key=lambda side: -enclosed_area(side[:BREAST_POINTS])) for case in cases])
    mean = shapes.mean(axis=0)
    _, lengths, axes = np.linalg.svd((shapes - mean).reshape(len(cases), -1), full_matrices=False)
    modes = axes[:_MODES] * lengths[:_MODES, None] / np.sqrt(len(cases) - 1)
    explained = float(np.sum(lengths[:_MODES] ** 2) / np.sum(lengths**2))
    return ShapeModel(mean, modes.reshape(_MODES, *mean.shape), len(cases), explained)
