"""A pinhole camera, and the march of its rays to the skin."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cadnode_cosmesis.anatomy import Points
from cadnode_cosmesis.phantoms.camera import Frame, Raster
from cadnode_cosmesis.phantoms.sculpted.solid import Grid, Lobe

_FOCUS = 0.45  # the z at which the frame's scale holds
_MISS = -9.0


@dataclass(frozen=True, eq=False)
class Pinhole:
    """A 3x4 projection onto a picture, and the camera's place."""

    matrix: Points
    eye: Points
    width: int
    height: int

    @classmethod
    def aimed(cls, frame: Frame, distance: float) -> Pinhole:
        """The camera that shows `frame` from `distance` away."""
        turn = Rotation.from_euler("yxz", [frame.yaw, frame.pitch, frame.roll]).as_matrix()
        eye = np.array([*frame.centre, _FOCUS * np.cos(frame.yaw)]) + distance * turn[2]
        focal = frame.scale * distance
        lens = np.array([[focal, 0, -frame.width / 2], [0, focal, -frame.height / 2], [0, 0, -1]])
        return cls(lens @ np.column_stack([turn, -turn @ eye]), eye, frame.width, frame.height)

    def resized(self, factor: float) -> Pinhole:
        """The same view with more or fewer pixels."""
        width, height = round(self.width * factor), round(self.height * factor)
        zoom = np.array([[width / self.width], [height / self.height], [1]])
        return Pinhole(self.matrix * zoom, self.eye, width, height)

    def project(self, points: Points) -> Points:
        """Where points in space lie in the picture."""
        seen = points @ self.matrix[:, :3].T + self.matrix[:, 3]
        return np.asarray(seen[:, :2] / seen[:, 2:])

    def slopes(self) -> tuple[Raster, Raster]:
        """For each pixel's ray, the change of x and of y with z."""
        back = np.linalg.inv(self.matrix[:, :3]).astype(np.float32)
        u = np.arange(self.width, dtype=np.float32) + 0.5
        v = np.arange(self.height, dtype=np.float32)[:, None] + 0.5
        dx, dy, dz = (row[0] * u + (row[1] * v + row[2]) for row in back)
        dz = np.minimum(dz, -0.02)  # in a side view some rays never reach the body plane
        return dx / dz, dy / dz

    def plane_to_pixels(self, grid: Grid, z: float) -> Points:
        """The homography from a grid's indices, at depth `z`, to the picture's."""
        plane = [[grid.step, 0, grid.x[0, 0]], [0, grid.step, grid.y[0, 0]], [0, 0, z], [0, 0, 1]]
        return np.asarray(np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ self.matrix @ plane)


@dataclass(frozen=True, eq=False)
class Hits:
    """For each pixel, the point of the skin that it shows and the unit normal there."""

    cover: Raster  # 1 on the body, 0 beside it
    x: Raster
    y: Raster
    z: Raster
    normal: tuple[Raster, Raster, Raster]


def _march(camera: Pinhole, grid: Grid, lobes: tuple[Lobe, Lobe], back: float, step: float) -> Raster:
    """The z at which each ray enters the solid, found one plane at a time from behind."""
    body, breasts = lobes
    size = camera.width, camera.height
    depth = np.full(size[::-1], _MISS, np.float32)
    inner, outer = np.ones_like(depth), np.zeros_like(depth)
    behind = np.full_like(depth, -1)
    front = max(float(body.front.max()), float(breasts.front[breasts.depth2 > 0].max(initial=0)))
    for z in np.arange(back, front + 2 * step, step).tolist():
        # The breasts get a flat backing, or their thin edges could slip between two planes.
        from_centre = z - breasts.centre
        from_centre -= np.clip(from_centre, -1.5 * step, 0)
        field = np.maximum(body.depth2 - (z - body.centre) ** 2, breasts.depth2 - from_centre**2)
        here = cv2.warpPerspective(field, camera.plane_to_pixels(grid, z), size, borderValue=(-1.0,))
        leaving = ((behind > 0) & (here <= 0)).view(np.uint8)
        cv2.copyTo(behind, leaving, inner)
        cv2.copyTo(here, leaving, outer)
        np.copyto(depth, z, where=leaving.view(bool))
        behind = here
    return np.asarray(depth + step * outer / (inner - outer))


def _normals(grid: Grid, lobe: Lobe) -> Raster:
    """The front's unit normals, from the implicit field, so that they stay true at the rim."""
    scale = 1 / (8 * grid.step)
    half = np.sqrt(np.maximum(lobe.depth2, 1e-7))
    slopes = [
        -cv2.Sobel(lobe.depth2, cv2.CV_32F, dx, dy, scale=scale / 2)
        - half * cv2.Sobel(lobe.centre, cv2.CV_32F, dx, dy, scale=scale)
        for dx, dy in ((1, 0), (0, 1))
    ]
    length = np.sqrt(slopes[0] ** 2 + slopes[1] ** 2 + half**2)
    return cv2.merge([slopes[0] / length, slopes[1] / length, half / length, lobe.depth2])


def trace(camera: Pinhole, grid: Grid, body: Lobe, breasts: Lobe, *, side_view: bool) -> Hits:
    """Find the skin behind every pixel."""
    back, step = (-0.7, 0.02) if side_view else (-0.12, 0.035)
    z = _march(camera, grid, (body, breasts), back, step)
    cover = (z > _MISS + 1).astype(np.float32)
    z = np.maximum(z, back)
    slope_x, slope_y = camera.slopes()
    eye_x, eye_y, eye_z = camera.eye.tolist()
    x, y = eye_x + slope_x * (z - eye_z), eye_y + slope_y * (z - eye_z)

    normals, on_breast = grid.sample(_normals(grid, body), x, y), grid.sample(_normals(grid, breasts), x, y)
    centre, depth2 = grid.sample(breasts.centre, x, y), on_breast[..., 3]
    chest = grid.sample(body.front, x, y)
    clear_of_chest = (z > chest + 1.5 * step) & (depth2 > -0.01)
    is_breast = clear_of_chest | ((depth2 > 0) & (z > centre - np.sqrt(np.abs(depth2)) - 2.5 * step))
    cv2.copyTo(on_breast, is_breast.view(np.uint8), normals)
    nx, ny, nz, _ = cv2.split(normals)
    # Between planes the depth is only interpolated, which would show as bands in the shading.
    exact = np.where(is_breast, centre + np.sqrt(np.maximum(depth2, 0)), chest)
    z += np.clip(exact - z, -step, step)
    return Hits(cover, x, y, z, (nx, ny, np.where(z < -0.05, -nz, nz)))
