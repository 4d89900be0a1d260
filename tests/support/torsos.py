"""A drawn chest whose every measure can be worked out by hand, and small training sets of outlines."""

import json

import numpy as np

from cadnode_cosmesis.anatomy import Anatomy

WIDTH, HEIGHT, MIDLINE, ARMPITS = 320, 240, 160, 80
SKIN = (176, 136, 116)


def half_ellipse(side, depth=100.0, count=30):
    """From the armpit, 128 pixels out, to the midline. `side` is 1 for her left and -1 for her right."""
    angle = np.linspace(0, np.pi, count)
    return np.column_stack([MIDLINE + side * 64 * (1 + np.cos(angle)), ARMPITS + depth * np.sin(angle)])


def circle(centre, radius, count):
    angle = 2 * np.pi * np.arange(count) / count
    return np.asarray(centre) - radius * np.column_stack([np.sin(angle), np.cos(angle)])


def chest(**parts):
    """Symmetric landmarks, but for the parts given."""
    standard = {"notch": np.array([MIDLINE, 20.0])}
    for name, side in (("right", -1), ("left", 1)):
        centre = (MIDLINE + side * 64, 130.25)
        standard[f"{name}_breast"] = half_ellipse(side)
        standard[f"{name}_areola"] = circle(centre, 16, 12)
        standard[f"{name}_nipple"] = circle(centre, 5, 6)
    return Anatomy(**standard | parts)


def flat_skin():
    return np.full((HEIGHT, WIDTH, 3), SKIN, dtype=np.uint8)


def tracing(name="a", left_depth=100.0, count=17, **fields):
    """A line of an outlines file, as a dict. A pixel is 1 mm."""
    return {
        "id": name,
        "mm_per_pixel": 1.0,
        "sternal_notch": [MIDLINE, 20],
        "right_breast": half_ellipse(-1, count=count).tolist(),
        "left_breast": half_ellipse(1, left_depth, count).tolist(),
        "right_nipple": [MIDLINE - 64, 130],
        "left_nipple": [MIDLINE + 64, ARMPITS + left_depth / 2],
    } | fields


def write_outline_set(folder, patients=16):
    """Two tracings of each patient. The shorter her left breast, the worse her grade."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, lines = ["id,patient,trial,global"], []
    for patient in range(patients):
        for repeat in range(2):
            name, grade = f"p{patient}-{repeat}", 1 + patient % 4
            rows.append(f"{name},p{patient},{'AB'[2 * patient // patients]},{grade}")
            lines.append(json.dumps(tracing(name, 112 - 13 * grade + repeat + patient / 10)))
    (folder / "grades.csv").write_text("\n".join(rows) + "\n")
    (folder / "outlines.jsonl").write_text("\n".join(lines) + "\n")
    return folder
