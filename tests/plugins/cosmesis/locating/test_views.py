import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadnode_cosmesis.anatomy import apply_affine
from cadnode_cosmesis.inference.locating.views import (
    Pyramid,
    View,
    framing,
    mirroring,
    network_input,
    torso_framing,
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(span=st.floats(90, 900), roll=st.floats(-3.2, 3.2), mirrored=st.booleans())
def test_a_spot_lands_where_the_matrix_says_at_every_scale(span, roll, mirrored):
    picture = np.zeros((401, 523, 3), np.uint8)
    picture[190:221, 250:281] = 255
    matrix = framing((260, 200), span, 64, roll)
    matrix = mirroring(64) @ matrix if mirrored else matrix

    spot = Pyramid(picture).view(matrix, (64, 64)).rgb[..., 0].astype(float)

    centre = (np.indices(spot.shape)[::-1] * spot).sum(axis=(1, 2)) / spot.sum() + 0.5
    assert centre == pytest.approx(apply_affine([265.5, 205.5], matrix), abs=0.1)


def test_fine_stripes_shrink_to_grey_not_to_moire():
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[:, ::2] = 200
    view = Pyramid(stripes).view(framing((500, 500), 777, 64), (64, 64))
    assert np.abs(view.rgb.astype(int) - 100).max() <= 2


def test_the_torso_view_puts_any_armpits_in_one_place():
    pairs = np.array([[[10, 20], [210, 20]], [[900, 500], [1500, 640]]], float)
    first, second = (apply_affine(pits, torso_framing(*pits)) for pits in pairs)
    assert first == pytest.approx(second)


def test_the_network_sees_dark_and_light_skin_alike(torso):
    light = Pyramid(torso.rgb).view(framing((320, 320), 400, 128), (128, 128))
    dark = View((light.rgb * (0.5, 0.42, 0.36)).astype(np.uint8), light.inside)
    difference = np.abs(network_input(light) - network_input(dark)).mean()
    assert difference < 0.15 * np.abs(network_input(light)).mean()


@pytest.mark.parametrize("array", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3), np.float32)])
def test_only_rgb_bytes_are_a_picture(array):
    with pytest.raises(ValueError, match="rows x columns x 3 bytes"):
        Pyramid(array)
