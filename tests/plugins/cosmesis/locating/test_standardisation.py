from dataclasses import replace

import numpy as np
import pytest

from cadnode_cosmesis.anatomy import apply_affine
from cadnode_cosmesis.inference.locating import pseudo_centres, standardise
from cadnode_cosmesis.inference.locating.standardisation import REFERENCE_SKIN


def test_the_crop_has_a_fixed_scale_and_holds_every_landmark(torso):
    crop = standardise(torso.rgb, torso.anatomy)

    assert crop.anatomy.half_inter_pit == pytest.approx(192)
    assert crop.anatomy.notch == pytest.approx(apply_affine(torso.anatomy.notch, crop.matrix))
    points = np.vstack([crop.anatomy.right_breast, crop.anatomy.left_breast, crop.anatomy.notch])
    assert (points > 20).all()
    assert (points < np.array(crop.rgb.shape[1::-1]) - 20).all()


@pytest.mark.parametrize("skin", [(245, 220, 205), (60, 40, 32)])
def test_any_skin_takes_the_reference_colour(torso, skin):
    crop = standardise(np.full_like(torso.rgb, skin), torso.anatomy)
    assert (crop.rgb == REFERENCE_SKIN).all()


def test_another_lamp_gives_the_same_crop(torso):
    tungsten = np.round(255 * ((torso.rgb / 255) ** 2.2 * (0.9, 0.6, 0.35)) ** (1 / 2.2))
    first, second = (standardise(p.astype(np.uint8), torso.anatomy) for p in (torso.rgb, tungsten))
    assert np.median(np.abs(first.rgb.astype(int) - second.rgb)) <= 1


def test_a_difference_between_the_sides_survives(torso):
    picture = np.full_like(torso.rgb, 150)
    picture[:, : int(torso.anatomy.notch[0])] = 120
    crop = standardise(picture, torso.anatomy)
    right, left = crop.rgb[100, 5].astype(float), crop.rgb[100, -5].astype(float)
    assert right / left == pytest.approx([0.8] * 3, abs=0.02)


def test_a_mirrored_picture_gives_the_mirrored_crop(torso):
    crop = standardise(torso.rgb, torso.anatomy)
    mirrored = standardise(torso.rgb[:, ::-1], torso.anatomy.mirrored(torso.rgb.shape[1]))
    assert np.abs(crop.rgb.astype(int) - mirrored.rgb[:, ::-1]).mean() < 0.1


def test_landmarks_that_make_no_crop_are_an_error(torso):
    outside = torso.anatomy.transformed([[1, 0, 5000], [0, 1, 0]])
    with pytest.raises(ValueError, match="no part of the picture"):
        standardise(torso.rgb, outside)
    collapsed = replace(torso.anatomy, left_breast=torso.anatomy.right_breast)
    with pytest.raises(ValueError, match="armpits are too close"):
        standardise(torso.rgb, collapsed)


BREAST, AREOLA, NIPPLE = (np.array([[x - 1.0, 0], [x + 1.0, 0]]) for x in (10, 20, 30))


@pytest.mark.parametrize(
    ("areola", "nipple", "expected"),
    [
        (AREOLA, NIPPLE, [20, 30]),
        (AREOLA, None, [20, 20]),
        (None, NIPPLE, [30, 30]),
        (None, None, [10, 10]),
    ],
)
def test_the_rules_for_a_missing_areola_or_nipple(areola, nipple, expected):
    assert [centre[0] for centre in pseudo_centres(BREAST, areola, nipple)] == expected
