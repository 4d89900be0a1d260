"""Train the spot network in torch, and export it to ONNX."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..inference.arrays import Array
from ..inference.network import NETWORK_MEASURES, SpotNetwork, network_inputs
from ..inference.spots import PATCH, Spots
from .observations import Observation

_BATCH = 128
_CORE = 9
# Each kind of example, with its label and its share of a batch.
_KINDS = {"tissue": (0, 0.62), "lookalike": (0, 0.04), "simulated": (1, 0.29), "marked": (1, 0.05)}


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


class _Network(nn.Module):
    """Three views of a spot: its own pixels, the tissue around it, and its measures."""

    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Sequential(
            *_convolution(1, 16, 5, 2), *_convolution(16, 24, 4, 2), *_convolution(24, 32, 3, 1), nn.Flatten()
        )
        self.core = nn.Sequential(nn.Flatten(), nn.Linear(_CORE**2, 64), nn.BatchNorm1d(64), nn.ReLU())
        count = len(NETWORK_MEASURES)
        self.measures = nn.Sequential(nn.BatchNorm1d(count), nn.Linear(count, 48), nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear(32 * 4 * 4 + 64 + 48, 64), nn.BatchNorm1d(64), nn.ReLU(),
            nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1),
        )  # fmt: skip

    def forward(self, patches: Tensor, measures: Tensor) -> Tensor:
        middle = slice((PATCH - _CORE) // 2, (PATCH + _CORE) // 2)
        views = [self.context(patches), self.core(patches[:, :, middle, middle]), self.measures(measures)]
        logit: Tensor = self.head(torch.cat(views, dim=1))[:, 0]
        return logit


def train_network(observations: Sequence[Observation], steps: int, seed: int) -> SpotNetwork:
    torch.set_num_threads(1)  # so that a seed gives the same weights whatever the number of cores
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    spots, labels, chance = _examples(observations)
    network = _Network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.15)
    for rows in random.choice(len(spots), (steps, _BATCH), p=chance):
        inputs = network_inputs(spots[rows])
        mirrored = inputs["patches"][..., :: random.choice([1, -1])]
        patches = np.rot90(mirrored, int(random.integers(4)), (2, 3))
        logit = network(torch.from_numpy(patches.copy()), torch.from_numpy(inputs["measures"]))
        loss = nn.functional.binary_cross_entropy_with_logits(logit, torch.from_numpy(labels[rows]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return _export(network.eval(), network_inputs(spots[np.arange(2)]))


def _examples(observations: Sequence[Observation]) -> tuple[Spots, Array, Array]:
    """Spots, their labels, and the chance of drawing each."""
    groups: dict[str, list[tuple[Spots, Array]]] = {kind: [] for kind in _KINDS}
    for seen in observations:
        spots = seen.spots
        if seen.case.kind == "normal":
            # Faint peaks are many and easy; the bright ones make the false marks.
            groups["tissue"].append((spots, np.exp(2 * np.minimum(spots.measure("peak"), 1.9))))
        for box in seen.boxes_mm:
            # A box does not say which of its spots are calcium, but its bright ones mostly are.
            within = ((spots.xy_mm >= box[:2]) & (spots.xy_mm <= box[2:])).all(axis=1)
            bright = spots[within & (spots.measure("peak") > np.log(5))]
            groups["marked"].append((bright, np.full(len(bright), 1 / (len(bright) + 8))))
        for insertion in seen.insertions:
            if insertion.kind == "solitary":
                continue
            own = insertion.spots[insertion.on_object]
            kind = "simulated" if insertion.is_cluster else "lookalike"
            groups[kind].append((own, np.full(len(own), 1 / (len(own) + 8))))
    parts, labels, chances = [], [], []
    for kind, (label, share) in _KINDS.items():
        total = sum(weights.sum() for _, weights in groups[kind])
        for part, weights in groups[kind]:
            parts.append(part)
            labels.append(np.full(len(part), label, np.float32))
            chances.append(weights.astype(float) * share / max(total, 1e-9))
    chance = np.concatenate(chances)
    return Spots.joined(parts), np.concatenate(labels), chance / chance.sum()


def _export(network: nn.Module, example: dict[str, Array]) -> SpotNetwork:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter needs onnxscript
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(array) for array in example.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=["logit"],
            dynamic_axes={name: {0: "spots"} for name in (*example, "logit")},
            dynamo=False,
        )
    return SpotNetwork(buffer.getvalue())
