"""The paper's Algorithm 1: linear RVMs on bootstrap samples that weigh every positive image alike."""

from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.utils import check_consistent_length, check_random_state

from ..inference.arrays import Array
from ..inference.classifier import log_mean_exp
from ._base import LinearClassifier
from ._rvm import LinearRVM


class BootstrapEnsemble(LinearClassifier):
    """`n_estimators` RVMs, whose hyperplanes are the rows of `coef_` and `intercept_`.

    Each learns from `n_positives` positives of each positive image and `n_negatives` negatives,
    drawn without replacement (all of them, where there are fewer); `estimators_samples_` has the rows.
    """

    def __init__(
        self,
        n_estimators: int = 101,
        n_negatives: int = 1000,
        n_positives: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_negatives = n_negatives
        self.n_positives = n_positives
        self.random_state = random_state

    def fit(self, X: Array, y: Array, images: Array | None = None) -> Self:
        """`images` names each sample's image; without it, each has an image to itself."""
        if min(self.n_estimators, self.n_negatives, self.n_positives) < 1:
            raise ValueError("n_estimators, n_negatives and n_positives must be at least 1")
        X, is_positive = self._training_set(X, y)
        images = np.arange(len(X)) if images is None else np.asarray(images)
        check_consistent_length(X, images)
        random = check_random_state(self.random_state)
        positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
        image = np.unique(images[positives], return_inverse=True)[1]
        ordered = np.sort(image)
        leading = np.arange(len(image)) - np.searchsorted(ordered, ordered) < self.n_positives

        self.estimators_samples_ = []
        for _ in range(self.n_estimators):
            shuffled_within_image = positives[np.lexsort((random.random_sample(len(image)), image))]
            drawn = shuffled_within_image[leading], random.permutation(negatives)[: self.n_negatives]
            self.estimators_samples_.append(np.concatenate(drawn))
        members = [LinearRVM().fit(X[rows], is_positive[rows]) for rows in self.estimators_samples_]
        self.coef_ = np.concatenate([member.coef_ for member in members])
        self.intercept_ = np.concatenate([member.intercept_ for member in members])
        return self

    def decision_function(self, X: Array) -> Array:
        """The logarithm of the paper's prediction, the members' mean odds; it cannot overflow."""
        return log_mean_exp(self._samples(X) @ self.coef_.T + self.intercept_)

    def predict_proba(self, X: Array) -> Array:
        score = self.decision_function(X)
        return np.column_stack([expit(-score), expit(score)])
