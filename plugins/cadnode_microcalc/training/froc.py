"""Free-response ROC: sensitivity against false marks for each normal image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import FALSE_MARK_RATES
from ..inference.arrays import Array

LEVELS = ("cluster", "image", "patient")

_CURVE_RATES = np.union1d(np.geomspace(0.02, 4, 40).round(3), FALSE_MARK_RATES)
_RESAMPLES = 1000


@dataclass(frozen=True)
class Outcome:
    """The marks on one image."""

    patient: str
    source: str
    kind: str
    marks: Array
    """Every mark's score."""
    found: Array
    """For each true cluster, the best score on it, or minus infinity."""


def thresholds(outcomes: Sequence[Outcome], rates: Sequence[float] | Array) -> Array:
    """For each rate, the lowest score whose betters number no more than that for each normal image."""
    normals = [outcome.marks for outcome in outcomes if outcome.kind == "normal"]
    false = np.sort(np.concatenate([*normals, [-np.inf]]))[::-1]
    allowed = np.floor(np.multiply(rates, len(normals))).astype(int)
    return np.asarray(false[np.minimum(allowed, len(false) - 1)])


def sensitivities(outcomes: Sequence[Outcome], cuts: Array) -> Array:
    """A row for each of `LEVELS` and a column for each cut; NaN when there is no true cluster."""
    positives = [outcome for outcome in outcomes if len(outcome.found)]
    if not positives:
        return np.full((len(LEVELS), len(cuts)), np.nan)
    images = [outcome.found.max() for outcome in positives]
    patients: dict[str, float] = {}
    for outcome, best in zip(positives, images, strict=True):
        patients[outcome.patient] = max(best, patients.get(outcome.patient, -np.inf))
    levels = np.concatenate([outcome.found for outcome in positives]), images, list(patients.values())
    return np.stack([np.greater.outer(scores, cuts).mean(axis=0) for scores in levels])


def marks_per_image(outcomes: Sequence[Outcome], kind: str, cut: float) -> float | None:
    counts = [(outcome.marks > cut).sum() for outcome in outcomes if outcome.kind == kind]
    return round(float(np.mean(counts)), 3) if counts else None


def summarise(outcomes: Sequence[Outcome], seed: int) -> dict[str, Any]:
    """Curves with 95% intervals, and each operating point by source, with one threshold for all."""
    cuts = thresholds(outcomes, _CURVE_RATES)
    estimate = sensitivities(outcomes, cuts)
    low, high = np.nanpercentile(_resampled(outcomes, seed), [2.5, 97.5], axis=0)
    table = np.stack([estimate, low, high]).round(4)
    keys = ("sensitivity", "low", "high")
    points = []
    for column in np.searchsorted(_CURVE_RATES, FALSE_MARK_RATES):
        cut = float(cuts[column])
        points.append({
            "false_marks": float(_CURVE_RATES[column]),
            **{
                level: dict(zip(keys, table[:, row, column].tolist(), strict=True))
                for row, level in enumerate(LEVELS)
            },
            "marks_on_benign_images": marks_per_image(outcomes, "benign", cut),
            "sources": by_source(outcomes, cut),
        })  # fmt: skip
    curves = {level: dict(zip(keys, table[:, row].tolist(), strict=True)) for row, level in enumerate(LEVELS)}
    return {"operating_points": points, "curves": {"false_marks": _CURVE_RATES.tolist(), **curves}}


def by_source(outcomes: Sequence[Outcome], cut: float) -> dict[str, Any]:
    sources = sorted({outcome.source for outcome in outcomes})
    return {source: counts([o for o in outcomes if o.source == source], cut) for source in sources}


def counts(outcomes: Sequence[Outcome], cut: float) -> dict[str, Any]:
    return {
        "found": sum(int((outcome.found > cut).sum()) for outcome in outcomes),
        "clusters": sum(len(outcome.found) for outcome in outcomes),
        "false_marks": marks_per_image(outcomes, "normal", cut),
    }


def _resampled(outcomes: Sequence[Outcome], seed: int) -> Array:
    """The curves of sets of patients drawn with replacement, each with its own thresholds."""
    patients: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        patients.setdefault(outcome.patient, []).append(outcome)
    groups = list(patients.values())
    curves = []
    for draw in np.random.default_rng(seed).integers(len(groups), size=(_RESAMPLES, len(groups))):
        # Renamed, so that a patient who is drawn twice counts twice.
        drawn = [
            Outcome(str(place), o.source, o.kind, o.marks, o.found)
            for place, group in enumerate(draw)
            for o in groups[group]
        ]
        if any(outcome.kind == "normal" for outcome in drawn):
            curves.append(sensitivities(drawn, thresholds(drawn, _CURVE_RATES)))
    return np.stack(curves)
