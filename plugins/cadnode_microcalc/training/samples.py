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
_EVERY_NTH_MULTIFOCAL = 3
_FEWEST_IN_CLUSTER = 4  # normal breasts are full of groups of three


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
        rated = [(insertion, network.rate(insertion.spots)) for insertion in proposal.seen.insertions]
        for place, (insertion, _) in enumerate(rated):
            if insertion.is_cluster and insertion.visible < _FEWEST_IN_CLUSTER:
                continue
            # Disease often has several foci, so some clusters are seen in the company of others.
            has_company = insertion.is_cluster and place % _EVERY_NTH_MULTIFOCAL == 0
            others = rated[place + 1 : place + 5] if has_company else []
            company = [pair for pair in others if pair[0].is_cluster and pair[0].copy == insertion.copy]
            features = _describe_first(proposal.spots, [rated[place], *company])
            rows.append((features, insertion.is_cluster, f"{case.name}#{insertion.copy}", case.patient))
    return Samples(*(np.array(column) for column in zip(*rows, strict=True)))


def _describe_first(host: RatedSpots, inserted: Sequence[tuple[Insertion, RatedSpots]]) -> Array:
    """The features of the best candidate on the first object, as if the host held only these."""
    replaced = np.concatenate([insertion.replaces for insertion, _ in inserted])
    parts = [*(own for _, own in inserted), host[np.delete(np.arange(len(host)), replaced)]]
    spots = RatedSpots(
        np.concatenate([part.xy_mm for part in parts]),
        np.concatenate([part.measures for part in parts]),
        np.concatenate([part.logit for part in parts]),
    )
    near = spots.distances(find_candidates(parts[0], 1)[0]) < _INSERTION_REACH_MM
    return np.asarray(describe(spots, find_candidates(spots[near], 1))[0])
