import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from cadnode_microcalc.estimators import BootstrapEnsemble, LinearRVM, SmoothSVM, SmoothSVMCV
from cadnode_microcalc.inference.classifier import log_mean_exp


def logistic(weights, count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, len(weights)))
    return X, random.random(count) < expit(X @ weights - 1)


@pytest.mark.parametrize(
    "estimator", [LinearRVM(), BootstrapEnsemble(2), SmoothSVM(), SmoothSVMCV((0.1, 1.0), 2)], ids=repr
)
def test_scikit_learns_own_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


def test_the_rvm_recovers_sparse_weights():
    truth = np.r_[2, -1.5, 1, np.zeros(40)]
    rvm = LinearRVM().fit(*logistic(truth, 3000))
    assert rvm.coef_[0] == pytest.approx(truth, abs=0.2)
    assert rvm.intercept_ == pytest.approx(-1, abs=0.15)
    assert (rvm.coef_[0, 3:] == 0).sum() >= 20


def test_the_rvms_weights_are_the_posterior_mode_under_its_priors():
    X, y = logistic([2, -1, 0.5, 0, 0], 400)
    rvm = LinearRVM(tol=1e-4).fit(X, y)
    kept = np.isfinite(rvm.alpha_)
    scale = rvm.alpha_[kept] ** -0.5
    reference = LogisticRegression(C=1, tol=1e-10).fit(X[:, kept] * scale, y)
    assert rvm.coef_[0, kept] == pytest.approx(reference.coef_[0] * scale, abs=1e-3)


def test_the_rvms_prior_maximises_the_evidence_found_by_quadrature():
    X, y = logistic([0.8], 400)
    weight, intercept = np.meshgrid(np.linspace(-0.5, 2, 80), np.linspace(-2, 0, 50))
    scores = weight[..., None] * X[:, 0] + intercept[..., None]
    likelihood = np.exp(-np.logaddexp(0, np.where(y, -scores, scores)).sum(axis=2))
    best = minimize_scalar(
        lambda alpha: -np.log((likelihood * np.sqrt(alpha) * np.exp(-alpha * weight**2 / 2)).sum()),
        bounds=(0.01, 100),
    )
    assert LinearRVM(tol=1e-4).fit(X, y).alpha_[0] == pytest.approx(best.x, rel=0.05)


def test_the_rvm_keeps_the_signal_of_duplicated_features_and_survives_separable_data():
    X, _ = logistic([1], 200)
    rvm = LinearRVM().fit(np.repeat(X, 100, axis=1), X[:, 0] > 0)
    assert rvm.score(np.repeat(X, 100, axis=1), X[:, 0] > 0) > 0.99


def test_the_smooth_svm_tends_to_liblinears_squared_hinge():
    X, y = logistic([2, -1, 0.5], 300)
    smooth, reference = SmoothSVM(nu=0.5, smoothing=200).fit(X, y), LinearSVC(C=0.25, tol=1e-10).fit(X, y)
    assert smooth.coef_ == pytest.approx(reference.coef_, abs=1e-3)
    assert smooth.intercept_ == pytest.approx(reference.intercept_, abs=1e-3)


def test_cross_validation_picks_the_nu_that_the_data_need():
    X, y = logistic([4, 0], 300)
    # The signal is the small difference of two large features, which strong shrinkage misses.
    mixed = np.column_stack([X[:, 1] + 0.02 * X[:, 0], X[:, 1]])
    chosen = SmoothSVMCV().fit(mixed, y, groups=np.arange(300) // 10)
    assert chosen.nu_ >= 1
    assert chosen.coef_ == pytest.approx(SmoothSVM(chosen.nu_).fit(mixed, y).coef_)


def test_each_member_sees_one_positive_of_each_image_and_1000_distinct_negatives():
    X, y = logistic([2, 1], 2000)
    images = np.arange(2000) % 7
    ensemble = BootstrapEnsemble(random_state=0).fit(X, y, images)
    assert len(ensemble.coef_) == len({tuple(rows) for rows in ensemble.estimators_samples_}) == 101
    for rows in ensemble.estimators_samples_:
        assert sorted(images[rows[y[rows]]]) == list(range(7))
        assert len(set(rows[~y[rows]])) == (~y[rows]).sum() == 1000
    members = [LinearRVM().fit(X[rows], y[rows]) for rows in ensemble.estimators_samples_]
    published = np.mean([np.exp(member.decision_function(X[:9])) for member in members], axis=0)
    assert np.exp(ensemble.decision_function(X[:9])) == pytest.approx(published)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=101))
def test_the_mean_of_exponentials_never_overflows(scores):
    (combined,) = log_mean_exp(np.array([scores]))
    assert max(scores) - np.log(len(scores)) - 1e-6 <= combined <= max(scores) + 1e-6
