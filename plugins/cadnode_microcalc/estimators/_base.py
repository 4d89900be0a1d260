"""What the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..inference.arrays import Array


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One hyperplane, `coef_` and `intercept_`, with the second of `classes_` on its positive side."""

    coef_: Array
    intercept_: Array

    def decision_function(self, X: Array) -> Array:
        return np.asarray(self._samples(X) @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: Array) -> Array:
        is_positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_positive.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _samples(self, X: Array) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _training_set(self, X: Array, y: Array) -> tuple[Array, Array]:
        """The checked samples, and which of them are positive."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            raise ValueError(f"Only binary classification is supported; y has {len(self.classes_)} class(es)")
        return X, y == self.classes_[1]

    def _keep(self, weights: Array) -> None:
        """Store a solution whose last entry is the intercept."""
        self.coef_, self.intercept_ = weights[None, :-1], weights[-1:]


def with_constant(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X))])
