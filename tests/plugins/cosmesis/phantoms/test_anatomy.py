import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadnode_cosmesis.anatomy import Anatomy, apply_affine, resample_closed, resample_open


def ring(centre, radius, count):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.array(centre) + radius * np.column_stack([-np.sin(angle), -np.cos(angle)])


@pytest.fixture(scope="module")
def anatomy():
    angle = np.linspace(0, np.pi, 30)
    return Anatomy(
        right_breast=np.column_stack([60 - 40 * np.cos(angle), 50 + 40 * np.sin(angle)]),
        left_breast=np.column_stack([130 + 30 * np.cos(angle), 50 + 30 * np.sin(angle)]),
        right_areola=ring([60, 70], 9, 12),
        left_areola=ring([130, 65], 7, 12),
        right_nipple=ring([60, 70], 3, 6),
        left_nipple=None,
        notch=np.array([101.0, 10.0]),
    )


def test_open_resampling_steps_equally_round_a_corner():
    points = resample_open([[0, 0], [1, 0], [3, 0], [3, 1]], 5)
    assert points.tolist() == [[0, 0], [1, 0], [2, 0], [3, 0], [3, 1]]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_ring_starts_at_its_top_and_runs_counter_clockwise(direction):
    diamond = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[::direction]
    np.testing.assert_allclose(resample_closed(diamond, 4), [[0, -1], [-1, 0], [0, 1], [1, 0]], atol=1e-12)


def test_half_inter_pit_distance(anatomy):
    assert anatomy.half_inter_pit == pytest.approx(70)


def test_mirroring_exchanges_the_sides_and_undoes_itself(anatomy):
    mirrored = anatomy.mirrored(200)
    assert mirrored.right_nipple is None
    np.testing.assert_allclose(mirrored.right_breast[0], [40, 50])
    np.testing.assert_allclose(mirrored.left_nipple, ring([140, 70], 3, 6), atol=1e-6)
    np.testing.assert_allclose(mirrored.mirrored(200).left_areola, anatomy.left_areola, atol=1e-6)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(angle=st.floats(-3, 3), zoom=st.floats(0.2, 5))
def test_a_turned_ring_keeps_its_size_and_starts_from_its_new_top(anatomy, angle, zoom):
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    matrix = [[cos, -sin, 5], [sin, cos, -7]]
    expected = ring(apply_affine([60, 70], matrix), 3 * zoom, 6)
    np.testing.assert_allclose(anatomy.transformed(matrix).right_nipple, expected, atol=0.05 * zoom)


def test_stretching_restores_equal_arcs(anatomy):
    breast = anatomy.transformed([[2, 0, 0], [0, 1, 0]]).right_breast
    steps = np.hypot(*np.diff(breast, axis=0).T)
    assert steps.max() / steps.min() < 1.02
