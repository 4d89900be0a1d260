"""From features to grades (section 5.4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cadnode.sdk import Score
from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.estimators import Grader
from cadnode_cosmesis.inference.features import swap_sides
from cadnode_cosmesis.scales import SCALES


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted learner for one scale, and what it was fitted to."""

    scale: str
    grader: Grader
    inputs: tuple[str, ...]
    """Names of features or of relative measures, in the learner's order."""
    calibrated: bool
    basis: str

    def score(self, values: Mapping[str, float], report_uncalibrated: bool = True) -> Score:
        """The mean verdict on the photograph and its mirror image: either side may be the treated one."""
        both = np.array([[view[name] for name in self.inputs] for view in (values, swap_sides(values))])
        grades = list(SCALES[self.scale].grades)
        probabilities = on_scale(self.grader, both, grades).mean(axis=0)
        return Score(
            scale=self.scale,
            grade=grades[int(probabilities.argmax())],
            probabilities=tuple(probabilities.tolist()),
            calibrated=self.calibrated,
            basis=self.basis,
            reported=self.calibrated or report_uncalibrated,
        )


def on_scale(grader: Grader, features: Points, grades: Sequence[int]) -> Points:
    """A probability for each grade of the scale: zero for one that the learner never saw."""
    return np.asarray(grader.predict_proba(features) @ (grader.classes_[:, None] == np.array(grades)))
