"""The whole detector: one image in, its marked clusters out."""

from collections.abc import Sequence

import cv2
import numpy as np

from cadnode.sdk import Calcification, Cluster, Evidence, Point

from .arrays import Array
from .breast import Frame, find_breast
from .candidates import find_candidates, owners
from .features import describe, feature_names
from .model import Model
from .network import RatedSpots
from .noise import equalise
from .spots import find_spots

_LISTED_PROBABILITY = 0.3
_FEWEST_LISTED = 3
_EVIDENCE = 5
_OUTLINE_MARGIN_MM = 1.5
_TURN = np.linspace(0, 2 * np.pi, 12, endpoint=False)


def detect(gray: Array, spacing_mm: tuple[float, float], model: Model) -> list[Cluster]:
    """Every cluster down to the most lenient operating point, the most certain first."""
    frame, spots = _rated_spots(gray, spacing_mm, model)
    centres = find_candidates(spots)
    features = describe(spots, centres)
    scores = model.score(features)
    owner = owners(spots, centres)
    clusters = []
    for row in np.argsort(-scores, kind="stable"):
        if scores[row] <= model.thresholds[-1]:
            break
        members = _calcifications(spots[owner == row])
        outline = frame.to_image(_outline(np.vstack([members.xy_mm, centres[row]])))
        clusters.append(
            Cluster(
                center=_points(frame.to_image(centres[row]))[0],
                outline=_points(np.clip(outline, 0, gray.shape[::-1])),
                certainty=model.certainty(scores[row]),
                operating_point=model.operating_point(scores[row]),
                calcifications=_listed(frame, members),
                evidence=_evidence(features[row], model),
            )
        )
    return clusters


def explain(
    gray: Array, spacing_mm: tuple[float, float], clusters: Sequence[Cluster], model: Model
) -> list[Cluster]:
    """Give clusters that a reader drew the calcifications that the model sees inside their outlines."""
    frame, spots = _rated_spots(gray, spacing_mm, model)
    spots = spots[spots.probability > _LISTED_PROBABILITY]
    explained = []
    for cluster in clusters:
        outline = np.array(cluster.outline, np.float32)
        depths = [cv2.pointPolygonTest(outline, xy, False) for xy in _points(frame.to_image(spots.xy_mm))]
        listed = _listed(frame, spots[np.array(depths) >= 0])
        explained.append(cluster.model_copy(update={"calcifications": listed}))
    return explained


def _rated_spots(gray: Array, spacing_mm: tuple[float, float], model: Model) -> tuple[Frame, RatedSpots]:
    breast = find_breast(gray, spacing_mm)
    return breast.frame, model.network.rate(find_spots(breast, equalise(breast)))


def _calcifications(spots: RatedSpots) -> RatedSpots:
    count = max(_FEWEST_LISTED, int((spots.probability > _LISTED_PROBABILITY).sum()))
    return spots[np.argsort(-spots.logit, kind="stable")[:count]]


def _listed(frame: Frame, spots: RatedSpots) -> tuple[Calcification, ...]:
    diameters = 2 * np.sqrt(np.exp(spots.measure("area")) / np.pi)
    return tuple(
        Calcification(center=centre, diameter_mm=round(float(diameter), 2))
        for centre, diameter in zip(_points(frame.to_image(spots.xy_mm)), diameters, strict=True)
    )


def _outline(points_mm: Array) -> Array:
    """The convex hull, wide enough that its line hides no calcification."""
    ring = _OUTLINE_MARGIN_MM * np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
    hull = cv2.convexHull((points_mm[:, None] + ring).reshape(-1, 2).astype(np.float32))
    return np.reshape(hull, (-1, 2))


def _evidence(features: Array, model: Model) -> tuple[Evidence, ...]:
    weights = model.classifier.contributions(features[None])[0]
    return tuple(
        Evidence(feature=feature_names()[column], weight=round(float(weights[column]), 2))
        for column in np.argsort(-np.abs(weights))[:_EVIDENCE]
    )


def _points(array: Array) -> tuple[Point, ...]:
    return tuple((round(float(x), 1), round(float(y), 1)) for x, y in array.reshape(-1, 2))
