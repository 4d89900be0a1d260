"""Pictures with no torso in them: what stands behind a patient, and what the gate must refuse."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from skimage import data

from cadnode_cosmesis.inference.locating.views import Floats, Pixels, Pyramid, framing
from cadnode_cosmesis.training.locating import brushes
from cadnode_cosmesis.training.locating.brushes import Shape, any_colour, chance, cover, floats

# These come with scikit-image. Its others are kept for testing the gate.
_PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coins", "grass", "retina", "rocket")


@cache
def _photograph(name: str) -> Pyramid:
    pixels: Pixels = getattr(data, name)()
    return Pyramid(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))


def photograph(rng: Generator, shape: Shape) -> Floats:
    """Some part of an everyday photograph."""
    picture = _photograph(_PHOTOGRAPHS[rng.integers(len(_PHOTOGRAPHS))])
    centre = rng.uniform(0.3, 0.7, 2) * (picture.width, picture.height)
    span = picture.height * brushes.log_uniform(rng, 0.25, 1.1)
    roll = rng.uniform(0, 2 * np.pi) * chance(rng, 0.5)
    view = picture.view(framing(centre, span, shape[1], roll), (shape[1], shape[0]))
    return brushes.as_floats(view.rgb)


def plain(rng: Generator, shape: Shape, colour: Floats | None = None) -> Floats:
    """A wall or a drape, unevenly lit."""
    light = 1 + brushes.field(rng, shape, rng.uniform(0, 3)) * rng.uniform(0, 0.1)
    if colour is None and chance(rng, 0.3):
        folds = brushes.field(rng, (1, shape[1]), rng.uniform(5, 40))
        light *= 1 + folds * rng.uniform(0.02, 0.15)
    channels = any_colour(rng) if colour is None else colour
    return floats(cv2.merge([light * channel for channel in channels]))


def clutter(rng: Generator, shape: Shape) -> Floats:
    """Overlapping things of all sizes, some round, shaded and the colour of skin."""
    image, side = np.array(plain(rng, shape)), shape[0]
    for _ in range(int(brushes.log_uniform(rng, 1, 60))):
        colour = (brushes.skin_colour(rng) if chance(rng, 0.4) else any_colour(rng)).tolist()
        x, y = rng.integers(side, size=2).tolist()
        a, b = (int(side * brushes.log_uniform(rng, 0.02, 0.4)) for _ in range(2))
        if chance(rng, 0.4):
            cv2.rectangle(image, (x - a, y - b), (x + a, y + b), colour, -1)
            continue
        axes, angle = np.array([a, a if chance(rng, 0.5) else b]), rng.uniform(0, 180)
        for step in np.linspace(0, 0.9, rng.choice([1, 2, 8])):
            lit = [channel * (0.7 + 0.4 * step**0.5) for channel in colour]
            cv2.ellipse(image, (x, y), (axes * (1 - step)).astype(int).tolist(), angle, 0, 360, lit, -1)
    return brushes.blur(image, rng.uniform(0, 2))


def page(rng: Generator, shape: Shape) -> Floats:
    """A form or a screenshot: panels, rules and lines of text."""
    paper = rng.uniform(0.8, 1) if chance(rng, 0.7) else rng.uniform(0, 0.3)
    image, side = np.full((*shape[:2], 3), 255 * paper, np.uint8), shape[0]
    ink = (255 * (1 - paper),) * 3
    for _ in range(rng.integers(10)):
        first, second = rng.integers(-side // 4, side * 5 // 4, (2, 2)).tolist()
        filled = chance(rng, 0.4)
        colour = (255 * any_colour(rng)).tolist() if filled else ink
        cv2.rectangle(image, first, second, colour, -1 if filled else 1)
    pitch, margin = int(rng.integers(6, 24)), int(rng.integers(side // 4))
    for y in range(pitch, side, pitch):
        text = "".join(rng.choice(list("abcdehilmnorstu01_:   "), rng.integers(50)))
        cv2.putText(image, text, (margin, y), cv2.FONT_HERSHEY_SIMPLEX, pitch / 40, ink, 1)
    return brushes.as_floats(image)


def noise(rng: Generator, shape: Shape) -> Floats:
    """Noise of any coarseness, grey or coloured."""
    cells, strength = brushes.log_uniform(rng, 2, shape[0]), brushes.log_uniform(rng, 0.02, 0.4)
    planes = [brushes.field(rng, shape, cells) for _ in range(rng.choice([1, 3]))]
    colour = brushes.skin_colour(rng) if chance(rng, 0.4) else any_colour(rng)
    return floats(colour + strength * np.dstack(planes))


def wound(rng: Generator, shape: Shape) -> Floats:
    """Skin, or a limb, with sores or moles on it that might pass for nipples."""
    image, side = np.array(plain(rng, shape, brushes.skin_colour(rng))), shape[0]
    for _ in range(rng.integers(4)):
        centre, radius = rng.uniform(0.2, 0.8, 2) * side, side * brushes.log_uniform(rng, 0.02, 0.3)
        for _ in range(rng.integers(1, 4)):
            sore = brushes.area(shape, brushes.ellipse(rng, centre, radius, 0.4))
            redness = rng.uniform(0.6, 1) * np.array([1, *rng.uniform(0.3, 0.9) * np.ones(2)])
            brushes.tint(image, redness, brushes.blur(sore, rng.uniform(0, 0.2) * radius))
            radius *= rng.uniform(0.3, 0.8)
    if chance(rng, 0.6):
        along = rng.normal(0, 1, 2)
        ends = side * (rng.uniform(0.4, 0.6, 2) + np.outer([-1, 1], along / np.hypot(*along)))
        limb = brushes.stroke(shape, ends, side * rng.uniform(0.2, 0.7))
        brushes.tint(image, rng.uniform(0.2, 1), 1 - brushes.blur(limb, side / 16))
        cover(image, plain(rng, shape), 1 - limb)
    return image


def _one_of(rng: Generator, shape: Shape, odds: dict[Callable[..., Floats], float]) -> Floats:
    painter = list(odds)[rng.choice(len(odds), p=list(odds.values()))]
    return painter(rng, shape)


def background(rng: Generator, shape: Shape) -> Floats:
    """What a patient may stand in front of."""
    return _one_of(rng, shape, {plain: 0.7, clutter: 0.15, photograph: 0.1, noise: 0.05})


def no_torso(rng: Generator, shape: Shape) -> Floats:
    """What may be sent by mistake."""
    odds: dict[Callable[..., Floats], float] = {photograph: 0.35, clutter: 0.25, wound: 0.2}
    return _one_of(rng, shape, odds | {page: 0.1, noise: 0.1})
