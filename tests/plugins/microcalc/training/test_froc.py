import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadnode_microcalc.training.calibrate import shifted
from cadnode_microcalc.training.froc import Outcome, marks_per_image, sensitivities, summarise, thresholds


def image(patient, kind, marks=(), found=(), source="film"):
    return Outcome(patient, source, kind, np.array(marks, float), np.array(found, float))


OUTCOMES = [
    image("a", "positive", [9, 99], [9, -np.inf]),
    image("a", "positive", [2], [2]),
    image("b", "positive", [4], [4], source="digital"),
    image("c", "normal", [5, 3]),
    image("d", "normal", [1]),
    image("e", "benign", [8, 7, 0]),
]


def test_a_worked_example():
    cuts = thresholds(OUTCOMES, [0.15, 0.5, 1, 2])
    assert cuts.tolist() == [5, 3, 1, -np.inf]
    assert sensitivities(OUTCOMES, cuts) == pytest.approx(
        np.array([[1 / 4, 2 / 4, 3 / 4, 3 / 4], [1 / 3, 2 / 3, 1, 1], [1 / 2, 1, 1, 1]])
    )


def test_the_summary_has_intervals_sources_and_benign_marks():
    point = summarise(OUTCOMES, seed=0)["operating_points"][1]
    assert (point["false_marks"], point["marks_on_benign_images"]) == (0.5, 2)
    assert point["cluster"]["low"] < point["cluster"]["sensitivity"] == 0.5 < point["cluster"]["high"]
    assert point["sources"] == {
        "digital": {"found": 1, "clusters": 1, "false_marks": None},
        "film": {"found": 1, "clusters": 3, "false_marks": 0.5},
    }


def test_thresholds_move_by_what_the_folds_models_need_on_new_patients():
    unseen = [
        (image("a", "normal", [6, 3.5, 2.2]), (4, 3, 2, 1)),
        (image("b", "normal", [14.5, 11]), (14, 13, 12, 11)),
    ]
    assert shifted((8, 6, 4, 2), unseen) == pytest.approx((10, 7.5, 5.5, 2))


@given(st.lists(st.lists(st.integers(0, 5), max_size=6), min_size=1, max_size=8), st.floats(0, 4))
def test_a_threshold_never_lets_more_false_marks_through_than_its_rate(scores, rate):
    outcomes = [image("a", "normal", marks) for marks in scores]
    assert marks_per_image(outcomes, "normal", thresholds(outcomes, [rate])[0]) <= rate + 1e-3
