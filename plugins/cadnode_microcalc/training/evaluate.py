"""Cross-validation by patient, with every learned stage inside the fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cadnode.sdk import InputError

from .. import FALSE_MARK_RATES
from ..estimators import LinearRVM, SmoothSVMCV
from ..inference.arrays import Array
from ..inference.classifier import discount_crowding
from ..inference.model import Model
from . import froc
from .dataset import Case
from .fit import Recipe, fit, outcome
from .observations import Observation
from .prepare import Track, require_enough
from .samples import Samples, propose

Scorer = Callable[[Array], Array]


@dataclass
class Trial:
    """What models made of images that they had not seen."""

    outcomes: dict[str, list[froc.Outcome]] = field(default_factory=dict)
    """By classifier."""
    shown: list[froc.Outcome] = field(default_factory=list)
    """The ensemble's outcomes with minus the operating point for a score: what a reader is shown."""
    marks: list[tuple[str, float, float, float]] = field(default_factory=list)
    """Image, x, y and score of each of the ensemble's candidates."""

    def add(self, model: Model, unseen: Sequence[Observation], baselines: dict[str, Scorer]) -> None:
        for seen in unseen:
            proposal = propose(seen, model.network)
            scores = model.score(proposal.features)
            self.outcomes.setdefault("ensemble", []).append(outcome(proposal, scores))
            for name, scorer in baselines.items():
                baseline = scorer(model.classifier.scaler(proposal.features)) if len(scores) else scores
                self.outcomes.setdefault(name, []).append(outcome(proposal, discount_crowding(baseline)))
            self.shown.append(outcome(proposal, -np.array([model.operating_point(s) for s in scores], float)))
            points = seen.frame.to_image(proposal.centres).round(1).tolist()
            self.marks += [
                (seen.case.name, x, y, s) for (x, y), s in zip(points, scores.tolist(), strict=True)
            ]

    def at_own_thresholds(self) -> list[dict[str, Any]]:
        """The figures at the thresholds that training chose, which owe nothing to these images."""
        return [
            {"aim": rate, **froc.counts(self.shown, -point - 0.5)}
            for point, rate in enumerate(FALSE_MARK_RATES, 1)
        ]

    def report(self, seed: int) -> dict[str, Any]:
        ensemble = self.outcomes["ensemble"]
        return {
            "candidates": {
                "per_image": round(len(self.marks) / len(ensemble), 1),
                "clusters_covered": froc.counts(ensemble, -np.inf)["found"],
            },
            "classifiers": {name: froc.summarise(own, seed) for name, own in self.outcomes.items()},
            "at_own_thresholds": self.at_own_thresholds(),
        }


def assign_folds(cases: Sequence[Case], folds: int, seed: int) -> dict[str, int]:
    """A fold for each patient, with the positive patients and the sources spread evenly."""
    source = {case.patient: case.source for case in cases}
    positive = {case.patient for case in cases if case.boxes}
    if len(source) < folds:
        raise InputError(f"{folds} folds need {folds} patients, and the set has {len(source)}: lower --folds")
    shuffled = np.random.default_rng(seed).permutation(sorted(source)).tolist()
    dealt = sorted(shuffled, key=lambda patient: (patient not in positive, source[patient]))
    fold_of = {patient: place % folds for place, patient in enumerate(dealt)}
    for fold in range(folds):
        rest = [case for case in cases if fold_of[case.patient] != fold]
        require_enough(rest, f"without the patients of fold {fold + 1}, the set")
    return fold_of


def cross_validate(
    observations: Sequence[Observation], fold_of: dict[str, int], recipe: Recipe, track: Track
) -> Trial:
    """Simulated objects belong to their host's observation, and so to its fold."""
    trial = Trial()
    for fold in track(sorted(set(fold_of.values())), "Cross-validating"):
        model, samples = fit([seen for seen in observations if fold_of[seen.case.patient] != fold], recipe)
        unseen = [seen for seen in observations if fold_of[seen.case.patient] == fold]
        trial.add(model, unseen, _baselines(model, samples))
    return trial


def leave_each_source_out(
    observations: Sequence[Observation], recipe: Recipe, track: Track
) -> dict[str, Any]:
    """For each source, the figures of a model that never saw it; or why there can be none."""
    figures: dict[str, Any] = {}
    sources = sorted({seen.case.source for seen in observations})
    for source in track(sources if len(sources) > 1 else [], "Leaving each source out"):
        unseen = [seen for seen in observations if seen.case.source == source]
        patients = {seen.case.patient for seen in unseen}
        # The crops in patches/ do not say which source they are from, so none is used here.
        rest = [
            replace(seen, insertions=tuple(i for i in seen.insertions if i.kind != "transplant"))
            for seen in observations
            if seen.case.patient not in patients
        ]
        try:
            require_enough([seen.case for seen in rest], f"without {source}, the set")
        except InputError as error:
            figures[source] = {"reason": str(error)}
            continue
        trial = Trial()
        trial.add(fit(rest, recipe)[0], unseen, {})
        outcomes = trial.outcomes["ensemble"]
        figures[source] = {
            "at_own_thresholds": trial.at_own_thresholds(),
            "at_refitted_thresholds": [
                {"aim": rate, **froc.counts(outcomes, cut)}
                for rate, cut in zip(
                    FALSE_MARK_RATES, froc.thresholds(outcomes, FALSE_MARK_RATES), strict=True
                )
            ],
        }
    return figures


def _baselines(model: Model, samples: Samples) -> dict[str, Scorer]:
    """The paper's comparison: one classifier on all the candidates, as if they were independent."""
    features = model.classifier.scaler(samples.features)
    groups = samples.patients if len(set(samples.patients)) > 1 else samples.images
    return {
        "smooth_svm": SmoothSVMCV().fit(features, samples.labels, groups).decision_function,
        "single_rvm": LinearRVM().fit(features, samples.labels).decision_function,
    }
