"""The outlines of the trunk, arms, head and hair."""

from __future__ import annotations

from functools import cache

import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.phantoms.breasts import Breast, circle
from cadnode_cosmesis.phantoms.patient import Build, Patient


@cache
def _corner_cutting(count: int) -> Points:
    """Four rounds of Chaikin's scheme, as weights on `count` corners."""
    line = np.eye(count)
    for _ in range(4):
        step = np.diff(line, axis=0) / 4
        cuts = np.stack([line[:-1] + step, line[1:] - step], axis=1).reshape(-1, count)
        line = np.vstack([line[0], cuts, line[-1]])
    return line


def rounded(corners: Points | list[list[float]]) -> Points:
    """Cut a polyline's corners until it is a curve, keeping its ends."""
    return np.asarray(_corner_cutting(len(corners)) @ np.asarray(corners))


def flank(breast: Breast, build: Build, bulge: float) -> Points:
    """The trunk's side from the armpit down. With `bulge`, it shows beside the breast."""
    side = breast.contour * [breast.sign, 1]
    pit_x, pit_y = side[0]
    upper = side[: int(np.argmax(side[:, 1] > pit_y + 0.3 * (breast.bottom - pit_y)))]
    ribs = 0.5 * (min(upper[-1, 0], pit_x) + build.waist) + 0.5 * bulge
    corners = [
        *(upper[:: max(1, len(upper) // 3)] + np.array([-0.005, 0])).tolist(),
        [min(upper[-1, 0], pit_x + 0.03) - 0.03 + bulge, upper[-1, 1] + 0.15],
        [ribs, max(1.6, upper[-1, 1] + 0.5)],
        [build.waist, 2.15],
        [build.waist + 0.22, 3.0],
        [build.waist + 0.25, 8.0],
    ]
    return rounded(corners) * [breast.sign, 1]


def arm(breast: Breast, build: Build, angle: float, notch: Points, press: float) -> Points:
    """The neck's side, the shoulder and the arm, whose hand rests on the hip.

    `press` pushes the arm against the chest, which closes the top of the gap between them.
    """
    pit, r = breast.armpit * [breast.sign, 1] - [press, 0], build.arm_radius
    along, out = np.array([np.sin(angle), np.cos(angle)]), np.array([np.cos(angle), -np.sin(angle)])
    elbow, wrist = pit + 1.3 * along, np.array([build.waist + 0.1, 2.85])
    neck, level = build.neck + breast.sign * notch[0], build.shoulder_level + 0.3 * (pit[1] - 0.55)
    outer = [
        [neck + 0.02, -2],
        [neck, -0.55],
        [neck, level - 0.27],
        [0.75, level - 0.1],
        [pit[0] + 0.9 * r, level - 0.02],
        np.maximum(pit + 2.0 * r * out + 0.05 * along, [0, level + 0.25]),
        pit + 2.0 * r * out + 0.6 * along,
        elbow + 1.6 * r * out + 0.1 * along,
        elbow + 1.3 * r * out + 0.5 * along,
        wrist + np.array([0.25, 0.15]),
        wrist + np.array([-0.3, 0.4]),
    ]
    inner = [wrist - [0.2, -0.1], wrist - [0, 0.15], elbow + 0.15 * along, pit + 0.6 * along, pit]
    closing = [[pit[0] - 0.2, pit[1]], [-0.2, pit[1]], [-0.2, -2]]
    limb = np.vstack([rounded(np.array(outer)), rounded(np.array(inner)), closing])
    return np.asarray(limb * [breast.sign, 1])


def head(patient: Patient) -> Points:
    """An oval, of which only the chin and jaw come into a picture."""
    oval = circle(np.zeros(2), 1.0) * [patient.build.neck + 0.13, 0.68]
    return np.asarray(oval + np.array([patient.notch[0], patient.build.chin_level - 0.68]))


def hair(patient: Patient, rng: np.random.Generator) -> list[Points]:
    """Strands that hang beside the neck."""
    length, strands = rng.uniform(-0.4, 0.3), []
    for sign in (-1, 1):
        for x in patient.build.neck + rng.uniform(0.04, 0.28, 22):
            end = [x + rng.normal(0.04, 0.05), length + rng.normal(0, 0.07)]
            strands.append(rounded([[x, -1.5], [x + 0.06, length - 0.35], end])[::4] * [sign, 1])
    return strands
