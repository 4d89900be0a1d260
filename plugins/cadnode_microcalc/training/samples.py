"""Labelled candidates: the classifier's training set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..inference.arrays import Array
from ..inference.candidates import find_candidates
from ..inference.features import describe
from ..inference.network import RatedSpots, SpotNetwork
from .observations import Insertion, Observation

HIT_MARGIN_MM = 2.5
"""A mark this close to a cluster's box has found it."""

_INSERTION_REACH_MM = 8.0


@dataclass(frozen=True)
class Candidates:
    """What the detector proposes on one real image."""

    seen: Observation
    spots: RatedSpots
    centres: Array
    features: Array

    @property
    def hits(self) -> Array:
        """For each marked cluster, which candidates lie on it."""
        boxes, centres = self.seen.boxes_mm[:, None], self.centres[None]
        above, below = centres >= boxes[..., :2] - HIT_MARGIN_MM, centres <= boxes[..., 2:] + HIT_MARGIN_MM
        return np.asarray((above & below).all(axis=2))


@dataclass(frozen=True)
class Samples:
    features: Array
    labels: Array
    images: Array
    """Each simulated copy of a host counts as an image of its own."""
    patients: Array


def propose(seen: Observation, network: SpotNetwork) -> Candidates:
    spots = network.rate(seen.spots)
    centres = find_candidates(spots)
    return Candidates(seen, spots, centres, describe(spots, centres))


def label(proposals: Sequence[Candidates], network: SpotNetwork) -> Samples:
    rows: list[tuple[Array, bool, str, str]] = []
    for proposal in proposals:
        case = proposal.seen.case
        if case.boxes:
            # Other candidates of a positive image may well be unmarked calcium: they get no label.
            first_hits = {hit.argmax() for hit in proposal.hits if hit.any()}
            rows += [(proposal.features[row], True, case.name, case.patient) for row in sorted(first_hits)]
        else:
            rows += [(features, False, case.name, case.patient) for features in proposal.features]
        for insertion in proposal.seen.insertions:
            features = _describe_insertion(proposal.spots, insertion, network)
            rows.append((features, insertion.is_cluster, f"{case.name}#{insertion.copy}", case.patient))
    return Samples(*(np.array(column) for column in zip(*rows, strict=True)))


def _describe_insertion(host: RatedSpots, insertion: Insertion, network: SpotNetwork) -> Array:
    """The features of the best candidate on the object, as if it were the only one in its host."""
    own = network.rate(insertion.spots)
    rest = host[np.delete(np.arange(len(host)), insertion.replaces)]
    spots = RatedSpots(
        np.concatenate([own.xy_mm, rest.xy_mm]),
        np.concatenate([own.measures, rest.measures]),
        np.concatenate([own.logit, rest.logit]),
    )
    near = spots.distances(find_candidates(own, 1)[0]) < _INSERTION_REACH_MM
    return np.asarray(describe(spots, find_candidates(spots[near], 1))[0])
