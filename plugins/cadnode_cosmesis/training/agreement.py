"""Agreement between two graders, with intervals that resample patients."""

from typing import Any

import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.training.tuning import Integers, Table

_RESAMPLES = 2000


def accuracy(confusion: Points) -> Points:
    return np.asarray(np.trace(confusion, axis1=-2, axis2=-1) / confusion.sum(axis=(-2, -1)))


def weighted_kappa(confusion: Points) -> Points:
    """Cohen's kappa with linear weights, over the last two axes. 0 when chance alone cannot disagree."""
    steps = np.arange(confusion.shape[-1])
    weights = np.abs(steps[:, None] - steps)
    shares = confusion / confusion.sum(axis=(-2, -1), keepdims=True)
    by_chance = (shares.sum(axis=-1, keepdims=True) * shares.sum(axis=-2, keepdims=True) * weights).sum(
        (-2, -1)
    )
    observed = (shares * weights).sum(axis=(-2, -1))
    return np.asarray((by_chance - observed) / np.where(by_chance > 0, by_chance, np.inf))


def agreement(table: Table, predicted: Integers, baseline: Integers | None = None) -> dict[str, Any]:
    """Figures with 95% intervals. In `confusion` a row is a true grade, a column a predicted one."""
    total, resampled = _confusions(table, predicted)
    figures: dict[str, Any] = {"cases": len(predicted), "patients": int(table.patients.max()) + 1}
    for metric in (accuracy, weighted_kappa):
        figures[metric.__name__] = _estimate(metric(total), metric(resampled))
    if baseline is not None:
        other, other_resampled = _confusions(table, baseline)
        figures["gain"] = {
            metric.__name__: _estimate(
                metric(total) - metric(other), metric(resampled) - metric(other_resampled)
            )
            for metric in (accuracy, weighted_kappa)
        }
    return figures | {"confusion": total.astype(int).tolist()}


def _confusions(table: Table, predicted: Integers) -> tuple[Points, Points]:
    """The confusion matrix, and those of the resamples, which are the same for every prediction."""
    patients, steps = int(table.patients.max()) + 1, table.steps
    each = np.zeros((patients, len(steps), len(steps)))
    np.add.at(each, (table.patients, table.grades - steps[0], predicted - steps[0]), 1)
    draws = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), _RESAMPLES)
    return each.sum(axis=0), np.tensordot(draws, each, axes=1)


def _estimate(value: Points, resampled: Points) -> dict[str, Any]:
    return {
        "value": round(float(value), 4),
        "standard_error": round(float(resampled.std()), 4),
        "interval": np.percentile(resampled, [2.5, 97.5]).round(4).tolist(),
    }
