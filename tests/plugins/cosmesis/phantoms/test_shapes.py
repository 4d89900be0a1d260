import json

import numpy as np
import pytest

from cadnode_cosmesis.phantoms.shapes import fit_shape_model, folded_shape, load_shape_model


def write_outlines(path, hangs):
    """Half-ellipses, of which only the right one's height varies."""
    angle = np.linspace(0, np.pi, 17)
    lines = []
    for case, hang in enumerate(hangs):
        tracing = {
            "id": f"case{case}-0",
            "sternal_notch": [500, 100],
            "right_breast": np.c_[400 - 100 * np.cos(angle), 200 + hang * np.sin(angle)].tolist(),
            "left_breast": np.c_[600 + 100 * np.cos(angle), 200 + 90 * np.sin(angle)].tolist(),
            "right_nipple": [400, 150 + hang],
            "left_nipple": [600, 240],
        }
        lines.append(json.dumps(tracing))
    path.write_text("\n".join(lines) + "\n\n")
    return path


def test_fitting_recovers_a_known_mean_and_spread(tmp_path):
    hangs = np.linspace(100, 200, 25)
    fit_shape_model(write_outlines(tmp_path / "outlines.jsonl", hangs)).save(tmp_path / "model.npz")
    model = load_shape_model(tmp_path / "model.npz")
    np.testing.assert_allclose(model.mean[:, 30], [[0.5, 1.0], [0.5, 0.7]], atol=1e-6)
    nipple_spread = np.linalg.norm(model.modes[:, :, 30, 1], axis=0)
    np.testing.assert_allclose(nipple_spread, [hangs.std(ddof=1) / 200, 0], atol=1e-5)


def test_too_few_cases_are_refused(tmp_path):
    with pytest.raises(ValueError, match="has 2 cases"):
        fit_shape_model(write_outlines(tmp_path / "outlines.jsonl", [100, 120]))


def test_a_later_format_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", version=2)
    with pytest.raises(ValueError, match="later release"):
        load_shape_model(tmp_path / "model.npz")


def test_the_shipped_model_is_the_fit_to_the_real_outlines(real_data):
    outlines = real_data / "outlines" / "outlines.jsonl"
    shipped, fitted = load_shape_model(), fit_shape_model(outlines)
    np.testing.assert_allclose(shipped.mean, fitted.mean, atol=1e-5)
    np.testing.assert_allclose(np.abs(shipped.modes), np.abs(fitted.modes), atol=1e-5)

    rng = np.random.default_rng(0)
    real = np.array([folded_shape(json.loads(line)) for line in outlines.read_text().splitlines()])
    drawn = np.array([shipped.sample(rng) for _ in range(2000)])
    real_gap, drawn_gap = (np.hypot(*(s[:, 0, 30] - s[:, 1, 30]).T).mean() for s in (real, drawn))
    assert drawn_gap == pytest.approx(real_gap, rel=0.1)
