"""The small network that tells a calcification from tissue, grain and dust, run through ONNX."""

from dataclasses import dataclass

import numpy as np
import onnxruntime

from .arrays import Array
from .spots import MEASURES, SHAPE, Spots

NETWORK_MEASURES = (
    *SHAPE, "density", "grain", "roughness", "coherence", "long_coherence", "dark_specks", "pixel_size",
)  # fmt: skip

_COLUMNS = [MEASURES.index(name) for name in NETWORK_MEASURES]
_BATCH = 64
_SECOND_LOOK = -2.5


@dataclass(frozen=True)
class RatedSpots:
    """Spots with the network's log-odds that each is a calcification of a cluster."""

    xy_mm: Array
    measures: Array
    logit: Array

    def __len__(self) -> int:
        return len(self.logit)

    def __getitem__(self, rows: Array) -> "RatedSpots":
        return RatedSpots(self.xy_mm[rows], self.measures[rows], self.logit[rows])

    @property
    def probability(self) -> Array:
        return np.asarray(0.5 + 0.5 * np.tanh(self.logit / 2))

    def measure(self, name: str) -> Array:
        return self.measures[:, MEASURES.index(name)]

    def distances(self, point_mm: Array) -> Array:
        return np.asarray(np.hypot(self.xy_mm[:, 0] - point_mm[0], self.xy_mm[:, 1] - point_mm[1]))


def network_inputs(spots: Spots) -> dict[str, Array]:
    # The inverse hyperbolic sine leaves faint spots linear, and tames dust and metal.
    patches = np.arcsinh(spots.patches[:, None].astype(np.float32) / 10)
    return {"patches": patches, "measures": spots.measures[:, _COLUMNS]}


class SpotNetwork:
    def __init__(self, onnx_bytes: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.onnx_bytes = onnx_bytes
        self._session = onnxruntime.InferenceSession(onnx_bytes, options, ["CPUExecutionProvider"])

    def rate(self, spots: Spots) -> RatedSpots:
        inputs = network_inputs(spots)
        logit = self._run(inputs["patches"], inputs["measures"])
        # The few spots that matter are rated in four orientations, which steadies their odds.
        rows = logit > _SECOND_LOOK
        patches, measures = inputs["patches"][rows], inputs["measures"][rows]
        views = np.rot90(patches, 2, (2, 3)), patches.swapaxes(2, 3), np.rot90(patches, 1, (2, 3))
        logit[rows] = np.mean([logit[rows], *(self._run(view, measures) for view in views)], axis=0)
        return RatedSpots(spots.xy_mm, spots.measures, logit)

    def _run(self, patches: Array, measures: Array) -> Array:
        logit = np.empty(len(patches), np.float32)
        for start in range(0, len(patches), _BATCH):
            rows = slice(start, start + _BATCH)
            batch = {"patches": np.ascontiguousarray(patches[rows]), "measures": measures[rows]}
            logit[rows] = self._session.run(None, batch)[0]
        return logit
