"""Learners, feature sets, folds by patient, and the choice of penalties by cross-validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.estimators import Grader, KernelSVC, LassoGrader, OrdinalNet
from cadnode_cosmesis.inference.features import BCCT_FAMILIES, family, swap_sides
from cadnode_cosmesis.inference.measures import RELATIVE
from cadnode_cosmesis.inference.scoring import on_scale
from cadnode_cosmesis.scales import SCALES
from cadnode_cosmesis.training.photographs import Values
from cadnode_cosmesis.training.sets import Case

Integers = NDArray[np.intp]

FEWEST_PATIENTS = 8
DEFAULT_LEARNERS = {  # section 6.4.3
    "global": "ordinalnet",
    "size": "ordinalnet",
    "shape": "ordinalnet",
    "nipple": "ksvc-selected",
    "color": "ksvc",
    "scar": "ksvc",
}
_SHARPNESS = (0.5, 1.0, 1.5, 2.0, 3.0)


def input_names(features: str, available: Sequence[str]) -> tuple[str, ...]:
    """The names in a feature set: `measures`, `bcct` or `full`."""
    if features == "measures":
        return RELATIVE
    names = [name for name in available if name not in RELATIVE]
    return tuple(name for name in names if features == "full" or family(name) in BCCT_FAMILIES)


def shortfall(cases: Sequence[Case], scale: str) -> str | None:
    """What the cases lack for fitting a scale, if anything."""
    pairs = {(case.patient, case.grades[scale]) for case in cases if scale in case.grades}
    patients = len({patient for patient, _ in pairs})
    if patients < FEWEST_PATIENTS:
        return f"{patients} graded patients, where {FEWEST_PATIENTS} are needed"
    if sum(count >= 2 for count in Counter(grade for _, grade in pairs).values()) < 2:
        return "fewer than two different grades with two patients each"
    return None


@dataclass(frozen=True, eq=False)
class Table:
    """The cases that are graded on one scale, as arrays."""

    scale: str
    cases: NDArray[Any]
    inputs: tuple[str, ...]
    views: Points
    """Cases x views x inputs. A learner is fitted to the first view, and asked about them all."""
    grades: Integers
    patients: Integers

    @classmethod
    def of(cls, values: Values, scale: str, features: str, *, side_known: bool = False) -> Self:
        """With `side_known`, the treated breast takes the left's place; else both orders are tried."""
        cases = [case for case in values if scale in case.grades]
        inputs = input_names(features, list(values[cases[0]]))
        rows = []
        for case in cases:
            views = [values[case], swap_sides(values[case])]
            views = [views[case.treated_side == "right"]] if side_known else views
            rows.append([[view[name] for name in inputs] for view in views])
        grades = np.array([case.grades[scale] for case in cases])
        patients = np.unique([case.patient for case in cases], return_inverse=True)[1]
        return cls(scale, np.array(cases), inputs, np.array(rows), grades, patients)

    def take(self, rows: NDArray[np.bool_]) -> Self:
        patients = np.unique(self.patients[rows], return_inverse=True)[1]
        return type(self)(
            self.scale, self.cases[rows], self.inputs, self.views[rows], self.grades[rows], patients
        )

    @property
    def steps(self) -> list[int]:
        return list(SCALES[self.scale].grades)

    def patient_means(self, values: NDArray[Any]) -> Points:
        return np.asarray(np.bincount(self.patients, values) / np.bincount(self.patients))

    def folds(self, count: int, seed: int) -> Integers:
        """Each case's fold. Patients are dealt out in the order of their grades, ties at random."""
        grades = self.patient_means(self.grades)
        order = np.lexsort((np.random.default_rng(seed).random(len(grades)), grades))
        return np.asarray(order.argsort() % count)[self.patients]

    def fit(self, grader: Grader) -> Grader:
        fitted: Grader = clone(grader).fit(self.views[:, 0], self.grades)
        return fitted

    def probabilities(self, grader: Grader) -> Points:
        each = on_scale(grader, self.views.reshape(-1, len(self.inputs)), self.steps)
        return np.asarray(each.reshape(*self.views.shape[:2], -1).mean(axis=1))

    def ranked_probability_scores(self, probabilities: Points) -> Points:
        """For each patient. Smoother than accuracy, and it counts how far off a grade is."""
        observed = self.grades[:, None] <= np.array(self.steps)
        return self.patient_means(((probabilities.cumsum(axis=1) - observed) ** 2).sum(axis=1))


def candidates(learner: str, table: Table) -> list[Grader]:
    """The settings to choose from, the most restrained first."""
    unit = float(table.patients.max() + 1) ** -0.5  # the penalty that suits a set falls with its size
    if learner == "lasso":
        return [LassoGrader(unit * weight) for weight in (2.0, 1.0, 0.5)]
    if learner == "ksvc":
        return [KernelSVC(cost, gamma) for gamma in (0.3, 1.0) for cost in (1.0, 4.0)]
    if learner == "ksvc-selected":
        return [KernelSVC(cost, 0.5, unit * weight) for weight in (2.0, 1.0) for cost in (1.0, 4.0)]
    if table.inputs == RELATIVE:
        # Sets of outlines are small, and a third as many slopes may suit them better.
        forms = ("parallel", "nonparallel")
        return [OrdinalNet(unit * weight, form=form) for form in forms for weight in (0.8, 0.4, 0.2, 0.1)]
    return [OrdinalNet(unit * weight) for weight in (1.2, 0.6, 0.3)]


def fit_tuned(table: Table, learner: str, seed: int) -> tuple[Grader, Points]:
    """Fit the first candidate that is within one standard error of the best; give its held-out verdicts."""
    folds = table.folds(5 if table.inputs == RELATIVE else 3, seed)
    tried = [
        _sharpened(table, grader, _held_out(table, grader, folds)) for grader in candidates(learner, table)
    ]
    losses = np.array([table.ranked_probability_scores(probabilities) for _, probabilities in tried])
    excess = losses - losses[losses.mean(axis=1).argmin()]
    close = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(excess.shape[1])
    grader, probabilities = tried[int(close.argmax())]
    return table.fit(grader), probabilities


def _held_out(table: Table, grader: Grader, folds: Integers) -> Points:
    probabilities = np.zeros((len(folds), len(table.steps)))
    for fold in np.unique(folds):
        rest = table.take(folds != fold)
        if len(set(rest.grades)) > 1:
            probabilities[folds == fold] = table.take(folds == fold).probabilities(rest.fit(grader))
        else:
            probabilities[folds == fold] = np.isin(table.steps, rest.grades)
    return probabilities


def _sharpened(table: Table, grader: Grader, probabilities: Points) -> tuple[Grader, Points]:
    """A support vector machine's margins have no scale of their own: take it from held-out patients."""
    if not isinstance(grader, KernelSVC):
        return grader, probabilities

    def at(sharpness: float) -> Points:
        powers = probabilities ** (sharpness / grader.sharpness)
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    best = min(_SHARPNESS, key=lambda sharpness: table.ranked_probability_scores(at(sharpness)).mean())
    return clone(grader).set_params(sharpness=best), at(best)
