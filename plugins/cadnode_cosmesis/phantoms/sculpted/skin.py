"""The skin's albedo and fine bumps, as textures over the body plane."""

from __future__ import annotations

import cv2
import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.phantoms.camera import Raster
from cadnode_cosmesis.phantoms.marks import Mark
from cadnode_cosmesis.phantoms.patient import Patient
from cadnode_cosmesis.phantoms.sculpted.solid import Grid

GAMMA = 2.2


def _octave(grid: Grid, wavelength: float, rng: np.random.Generator) -> Raster:
    """Value noise with a standard deviation near 1."""
    rows, columns = grid.y.size, grid.x.size
    knots = [int(count * grid.step / wavelength) + 2 for count in (rows, columns)]
    values = rng.spawn(1)[0].standard_normal(knots, dtype=np.float32)
    return cv2.resize(values, (columns, rows), interpolation=cv2.INTER_CUBIC)


def _decal(grid: Grid, mark: Mark) -> tuple[tuple[slice, slice], Raster] | None:
    """The texels that a mark touches and its coverage of each, drawn oversized and reduced."""
    texels = np.column_stack(grid.index(*mark.points.T)) + 0.5
    pad = (mark.width + 3 * mark.softness) / grid.step + 2
    x0, y0 = np.maximum(texels.min(axis=0) - pad, 0).astype(int)
    x1, y1 = np.minimum(texels.max(axis=0) + pad, [grid.x.size, grid.y.size]).astype(int)
    if x1 <= x0 or y1 <= y0:
        return None
    zoom = 4 if (x1 - x0) * (y1 - y0) < 20_000 else 1
    stencil = np.zeros(((y1 - y0) * zoom, (x1 - x0) * zoom), np.uint8)
    path = [np.floor((texels - [x0, y0]) * zoom).astype(np.int32)]
    if mark.width:
        cv2.polylines(stencil, path, False, 255, max(1, round(mark.width / grid.step * zoom)))
    else:
        cv2.fillPoly(stencil, path, 255)
    cover = cv2.resize(stencil, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
    cover = grid.smooth(cover, mark.softness) if mark.softness > grid.step / 2 else cover
    return (slice(y0, y1), slice(x0, x1)), cover.astype(np.float32) * float(mark.opacity / 255)


def _hair(patient: Patient, rng: np.random.Generator) -> list[Mark]:
    """Locks that lie on the neck and shoulders."""
    tone, end = rng.uniform(0.05, 0.6), rng.uniform(-0.25, 0.3)
    locks, fall = [], np.linspace(0, 1, 8)
    for sign in rng.choice([-1, 1], 14):
        x = sign * (patient.build.neck + rng.uniform(-0.03, 0.2) + rng.normal(0.08, 0.06) * fall**2)
        shine = tone * rng.uniform(0.7, 1.2)
        path = np.column_stack([x, -1 + (1 + end + rng.normal(0, 0.06)) * fall])
        locks.append(Mark(path, 0.04, (shine, 0.8 * shine, 0.6 * shine), 0.9, 0.008, opaque=True))
    return locks


def albedo(grid: Grid, patient: Patient, rng: np.random.Generator) -> list[Raster]:
    """Linear red, green and blue, with uneven melanin and blood, and the patient's marks."""
    melanin = rng.uniform(0.005, 0.04) * _octave(grid, 0.25, rng)
    melanin += rng.uniform(0, 0.035) * _octave(grid, 0.012, rng)
    if rng.random() < 0.25:  # freckles
        melanin += rng.uniform(0.1, 0.4) * np.maximum(_octave(grid, 0.018, rng) - 1.6, 0)
    blood = rng.uniform(0.003, 0.025) * _octave(grid, 0.09, rng)
    red, green, blue = (patient.skin**GAMMA).tolist()
    channels = [
        red * (1 - 0.8 * melanin),
        green * (1 - melanin - blood),
        blue * (1 - 1.2 * melanin - 0.7 * blood),
    ]
    for mark in patient.marks + (_hair(patient, rng) if rng.random() < 0.15 else []):
        decal = _decal(grid, mark)
        if decal is not None:
            place, cover = decal
            for channel, value in zip(channels, mark.colour, strict=True):
                if mark.opaque:
                    channel[place] += cover * (value**GAMMA - channel[place])
                else:
                    channel[place] *= (1 + cover * (value - 1)) ** 2
    return channels


def nipple_slopes(x: Raster, y: Raster, nipple: Points, height: float) -> tuple[Raster, Raster]:
    """How a nipple tilts the normals at the given points of the skin."""
    centre = nipple.mean(axis=0)
    radius = float(np.hypot(*(nipple[0] - centre)))
    u, v = (x - float(centre[0])) / radius, (y - float(centre[1])) / radius
    r2 = u * u + v * v
    steepness = height * r2 * np.exp(-np.minimum(r2 * r2, 30))
    return steepness * u, steepness * v
