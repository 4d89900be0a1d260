"""Light and shade for the painted layers. A shade of 1 shows the skin's own colour."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.phantoms.breasts import Breast, circle
from cadnode_cosmesis.phantoms.camera import Raster
from cadnode_cosmesis.phantoms.painted.canvas import Canvas, ramp
from cadnode_cosmesis.phantoms.painted.outline import head, rounded
from cadnode_cosmesis.phantoms.patient import Patient


@dataclass(frozen=True)
class Style:
    """One picture's manner of shading."""

    light: tuple[float, float]  # where the light comes from, as a slope in x and y
    contrast: float
    rim: float  # darkening where the skin turns away
    shadow: float
    penumbra: float
    reach: float  # the length of a breast's shadow
    gloss: float
    crease: float  # the line drawn along a fold
    cleavage: float  # how far down the medial outline begins to show, 0 to 1
    upper_pole: float  # how far down the breast has risen fully from the chest, 0 to 1
    roundness: float  # 0.5 for a dome, 1 for a mound that meets the chest at an angle

    @classmethod
    def sample(cls, rng: np.random.Generator, fold: float, *, centred: bool) -> Style:
        """Anything from a flat frontal flash to a hard lamp at one side."""
        across = rng.normal(0, 0.42)
        return cls(
            light=(0.0 if centred else across, rng.uniform(-0.9, 0.12)),
            contrast=rng.uniform(0.18, 0.7),
            rim=rng.uniform(0.03, 0.28),
            shadow=rng.uniform(0.1, 0.55) * (0.15 + 0.85 * fold),
            penumbra=rng.uniform(0.008, 0.06),
            reach=0.03 + 0.45 * fold * rng.random() ** 3,
            gloss=max(0.0, rng.uniform(-0.2, 0.3)),
            crease=max(0.0, rng.uniform(-0.15, 0.4)) * fold,
            cleavage=rng.uniform(0.0, 0.6),
            upper_pole=rng.uniform(0.45, 0.95),
            roundness=0.5 + 0.6 * (1 - fold) * rng.random(),
        )


def lit(canvas: Canvas, relief: Raster, style: Style) -> Raster:
    """Shade a relief by the way that it faces."""
    dx = cv2.Sobel(relief, cv2.CV_32F, 1, 0, scale=canvas.scale / 8, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.Sobel(relief, cv2.CV_32F, 0, 1, scale=canvas.scale / 8, borderType=cv2.BORDER_REPLICATE)
    facing = 1 / np.sqrt(1 + dx * dx + dy * dy)
    lambert = np.maximum((1 - style.light[0] * dx - style.light[1] * dy) * facing, -0.15)
    glare = (dx + style.light[0] / 2) ** 2 + (dy + style.light[1] / 2) ** 2
    highlight = style.gloss / (1 + 14 * glare) ** 2
    return np.asarray(1 + style.contrast * (lambert - 1) - style.rim * (1 - facing) + highlight)


def inflated(canvas: Canvas, cover: Raster, radius: float, roundness: float) -> Raster:
    """A relief that rises from 0 at a shape's edge to 1 at `radius` inside it."""
    solid = (cover > 0.4).astype(np.uint8)
    inset = np.minimum(cv2.distanceTransform(solid, cv2.DIST_L2, 5) / canvas.scale, 2 * radius)
    # Blurring away from the edge takes out the ridge where two edges' distances meet.
    inset = canvas.soften(inset + (cover - solid) / canvas.scale, 0.02)
    inset += (canvas.soften(inset, 0.22 * radius) - inset) * ramp(inset, 0, 0.45 * radius)
    return np.asarray(np.power(1.0001 - np.exp(-2.2 * np.maximum(inset, 0) / radius), roundness))


def cast_shadow(canvas: Canvas, cover: Raster, style: Style, distance: float) -> Raster:
    """The shadow of a layer that floats `distance` above the one behind it."""
    dx, dy = -np.array(style.light) * distance * canvas.scale
    shift = np.array([[1, 0, dx], [0, 1, dy]])
    moved = cv2.warpAffine(cover, shift, cover.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return canvas.soften(moved, style.penumbra * (1 + 2 * distance))


def trunk_relief(canvas: Canvas, patient: Patient, cover: Raster, rng: np.random.Generator) -> Raster:
    """The inflated silhouette, with the bones, muscles and folds that show through the skin."""
    build = patient.build
    relief = rng.uniform(0.3, 0.5) * inflated(canvas, cover, 0.7, 0.55)
    bony = (1.15 - build.weight) * rng.uniform(0.4, 1.3)

    def pair(corners: list[list[float]], origin: Points = patient.notch) -> list[Points]:
        return [rounded(corners)[::3] * [sign, 1] + origin for sign in (-1, 1)]

    rise, centre = build.shoulder_level - rng.uniform(0, 0.06), np.zeros(2)
    clavicles = pair([[0.1, 0.03], [0.35, 0.02 + rise / 3], [0.6, rise], [0.9, rise + 0.03]])
    hollows = pair([[0.3, -0.08], [0.45, rise / 2 - 0.08], [0.62, rise - 0.07]])
    tendons = pair([[0.075, -0.02], [0.14, -0.25], [build.neck - 0.06, -0.65]])
    notch = pair([[0, -0.1], [0, -0.035]])
    fine = 0.024 * bony * (canvas.stroke(clavicles, 0.06) - canvas.stroke(hollows, 0.07))
    fine += 0.016 * bony * canvas.stroke(tendons, 0.06) - (0.015 + 0.03 * bony) * canvas.stroke(notch, 0.09)
    navel = rng.uniform(2.15, 2.5)
    fine -= 0.09 * canvas.stroke(pair([[0, navel], [0, navel + 0.04]], centre), 0.05)
    if rng.random() < build.weight:
        level = max(patient.right.bottom, patient.left.bottom) + rng.uniform(0.15, 0.5)
        roll = pair([[0, level], [0.5, level + 0.03], [1.0, level - 0.08]], centre)
        fine -= rng.uniform(0, 0.04) * canvas.stroke(roll, 0.03)
    ribs = pair([[0.08, 1.4], [0.35, 1.8], [0.7, 2.0]], centre)
    broad = 0.05 * bony * canvas.stroke(ribs, 0.15)
    broad += 0.2 * build.weight * canvas.fill(circle(np.array([0, navel + 0.1]), 0.55, 24))
    return np.asarray(relief + canvas.soften(fine, rng.uniform(0.02, 0.035)) + canvas.soften(broad, 0.16))


def trunk_creases(
    canvas: Canvas, patient: Patient, style: Style, press: float, rng: np.random.Generator
) -> Raster:
    """Darkening in the armpits' folds and under the chin."""
    contact = 2 + int(250 * press)
    lean, length = rng.uniform(-0.01, 0.06), rng.uniform(0.03, 0.15)
    folds = [np.vstack([b.contour[contact::-1], b.armpit - [b.sign * lean, length]]) for b in patient.breasts]
    line = canvas.stroke(folds, 0.02)
    dark = rng.uniform(0.1, 0.45) * canvas.soften(line, 0.012) + max(
        0.0, rng.uniform(-0.4, 0.9)
    ) * canvas.soften(line, 0.06)
    jaw = canvas.fill(head(patient))
    dark += (0.15 + style.shadow) * cast_shadow(canvas, jaw, style, 0.25) * (1 - jaw)
    return np.asarray(1 - dark)


def breast_outline(breast: Breast) -> Points:
    """The contour, closed well above the breast so that its top has no edge."""
    return np.vstack([[breast.armpit[0], -1], breast.contour, [breast.contour[-1, 0], -1]])


def breast_layer(
    canvas: Canvas, breast: Breast, under: Raster, fullness: float, style: Style
) -> tuple[Raster, Raster, Raster]:
    """A breast's shade, its opacity and the darkening that it brings to the skin around it."""
    x, y = canvas.plane()
    top, hang = float(breast.armpit[1]), breast.bottom - float(breast.armpit[1])
    down = (y - top) / hang
    medial = 1 - ramp(breast.sign * x, 0.05, 0.6)
    cover = canvas.fill(breast_outline(breast))
    rising = ramp(down, -0.45, style.upper_pole) * (1 - medial * ramp(-down, -style.cleavage - 0.3, 0.1))
    apex = np.exp(-((x - float(breast.apex[0])) ** 2 + (y - float(breast.apex[1])) ** 2) / 0.09)
    mound = inflated(canvas, cover, 0.5, style.roundness) * (1 + 0.15 * apex)
    relief = (0.2 + 0.25 * fullness) * min(hang, 1.1) * mound * rising
    # Low down, the breast hides the chest wall, whose own shape must not show through it.
    chest = under * (1 - 0.75 * ramp(down, 0.1, 0.7))
    chest += canvas.soften(under, 0.25) * 0.75 * ramp(down, 0.1, 0.7)
    free = ramp(down - medial * style.cleavage * 0.7, 0.0, 0.45)
    dark = style.shadow * cast_shadow(canvas, cover * free, style, style.reach + 0.06 * fullness)
    dark += 0.6 * style.shadow * canvas.soften(cover * free, 0.04)
    line = style.crease * canvas.soften(canvas.stroke([breast.contour], 0.014), 0.008) * free
    shade = lit(canvas, chest + relief, style) * (1 - line)
    return shade, ramp(down, -0.45, -0.1), (1 - dark * (1 - 0.9 * cover * (1 - free))) * (1 - line)
