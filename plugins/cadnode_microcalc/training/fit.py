"""Fit every learned stage to one group of patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cadnode.sdk import InputError

from .. import FALSE_MARK_RATES
from ..estimators import BootstrapEnsemble
from ..inference.arrays import Array
from ..inference.classifier import Classifier, Scaler, discount_crowding
from ..inference.model import Model
from ..inference.network import SpotNetwork
from .froc import Outcome, thresholds
from .observations import Observation
from .samples import Candidates, Samples, label, propose


@dataclass(frozen=True)
class Recipe:
    seed: int
    copies: int
    """Simulated copies of each image that has no cluster."""
    steps: int
    members: int
    network: SpotNetwork | None = None
    """A network to keep, instead of training one."""

    def summary(self) -> dict[str, int | str]:
        network = "kept from the shipped model" if self.network else f"trained for {self.steps} steps"
        return {"seed": self.seed, "copies": self.copies, "members": self.members, "network": network}


def fit(observations: Sequence[Observation], recipe: Recipe) -> tuple[Model, Samples]:
    """The model, and the samples that its classifier learned from."""
    network = recipe.network or _new_network(observations, recipe)
    proposals = [propose(seen, network) for seen in observations]
    samples = label(proposals, network)
    if len(np.unique(samples.labels)) < 2:
        raise InputError("the images yield no candidates on clusters, or none on normal tissue")
    scaler = Scaler(samples.features.mean(axis=0), np.maximum(samples.features.std(axis=0), 0.01))
    ensemble = BootstrapEnsemble(recipe.members, random_state=recipe.seed)
    ensemble.fit(scaler(samples.features), samples.labels, samples.images)
    classifier = Classifier(scaler, ensemble.coef_, ensemble.intercept_)
    outcomes = [outcome(p, discount_crowding(classifier.score(p.features))) for p in proposals]
    lowest = classifier.score(samples.features).min()
    cuts = np.maximum(thresholds(outcomes, FALSE_MARK_RATES), lowest)
    return Model(network, classifier, tuple(cuts.tolist())), samples


def outcome(proposal: Candidates, scores: Array) -> Outcome:
    case = proposal.seen.case
    found = np.where(proposal.hits, scores, -np.inf).max(axis=1, initial=-np.inf)
    return Outcome(case.patient, case.source, case.kind, scores, found)


def _new_network(observations: Sequence[Observation], recipe: Recipe) -> SpotNetwork:
    from .network import train_network  # torch is an optional extra

    return train_network(observations, recipe.steps, recipe.seed)
