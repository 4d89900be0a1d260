"""Correct a model's thresholds for the false marks that it has learned by heart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import FALSE_MARK_RATES
from ..inference.model import Model
from .fit import Recipe, fit, outcome
from .froc import Outcome, thresholds
from .observations import Observation
from .prepare import Track
from .samples import propose


def calibrate(
    model: Model, observations: Sequence[Observation], fold_of: dict[str, int], recipe: Recipe, track: Track
) -> Model:
    """Move each threshold as far as the folds' models need theirs moved on patients new to them."""
    unseen = []
    for fold in track(sorted(set(fold_of.values())), "Setting the operating points"):
        partial, _ = fit([seen for seen in observations if fold_of[seen.case.patient] != fold], recipe)
        for seen in observations:
            if fold_of[seen.case.patient] == fold and seen.case.kind == "normal":
                proposal = propose(seen, partial.network)
                unseen.append((outcome(proposal, partial.score(proposal.features)), partial.thresholds))
    return replace(model, thresholds=shifted(model.thresholds, unseen))


def shifted(own: Sequence[float], unseen: Sequence[tuple[Outcome, Sequence[float]]]) -> tuple[float, ...]:
    """`unseen` pairs each image's marks with the thresholds of the model that made them.

    Shifts carry over from those models where thresholds would not: scores rise with the set's size.
    """
    cuts = []
    for point, rate in enumerate(FALSE_MARK_RATES):
        excess = [replace(image, marks=image.marks - fitted[point]) for image, fitted in unseen]
        (shift,) = thresholds(excess, [rate])
        cuts.append(own[point] + (shift if np.isfinite(shift) else 0))
    return tuple(np.minimum.accumulate(cuts).tolist())
