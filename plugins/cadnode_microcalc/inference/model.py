"""A trained model, and its folder: model.json, network.onnx and classifier.npz."""

import hashlib
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadnode.sdk import InputError

from .. import FALSE_MARK_RATES
from .arrays import Array
from .classifier import Classifier, Scaler, discount_crowding
from .features import feature_names
from .network import SpotNetwork

FORMAT = 1

_CERTAINTY_WIDTH = 5.0


@dataclass(frozen=True)
class Model:
    network: SpotNetwork
    classifier: Classifier
    thresholds: tuple[float, ...]
    """The score to exceed at each of `FALSE_MARK_RATES`."""
    training: dict[str, Any] = field(default_factory=dict)
    """What it was trained on and how, for people."""

    def score(self, features: Array) -> Array:
        """The final scores of all the candidates of one image."""
        return discount_crowding(self.classifier.score(features))

    def operating_point(self, score: float) -> int:
        """The strictest point, from 1, that shows this score; one past the last if none does."""
        return 1 + sum(score <= threshold for threshold in self.thresholds)

    def certainty(self, score: float) -> float:
        """From 0 to 100, and 50 at the strictest threshold. Unlike a logistic curve it never rounds flat."""
        excess = (score - self.thresholds[0]) / _CERTAINTY_WIDTH
        return float(50 + 50 * excess / np.hypot(1, excess))

    def save(self, folder: Path) -> None:
        classifier, arrays = self.classifier, io.BytesIO()
        np.savez_compressed(
            arrays,
            features=np.array(feature_names()),
            mean=classifier.scaler.mean,
            scale=classifier.scaler.scale,
            weights=classifier.weights,
            intercepts=classifier.intercepts,
        )
        files = {"network.onnx": self.network.onnx_bytes, "classifier.npz": arrays.getvalue()}
        manifest = {
            "plugin": "microcalc",
            "format": FORMAT,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
            "thresholds": dict(zip(map(str, FALSE_MARK_RATES), self.thresholds, strict=True)),
            "training": self.training,
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)
        (folder / "model.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            manifest = json.loads((folder / "model.json").read_bytes())
            if (manifest["plugin"], manifest["format"]) != ("microcalc", FORMAT):
                raise ValueError(f"it is a {manifest['plugin']} model of format {manifest['format']}")
            files = {name: (folder / name).read_bytes() for name in ("network.onnx", "classifier.npz")}
            for name, data in files.items():
                if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
                    raise ValueError(f"{name} does not match its hash in model.json")
            arrays = np.load(io.BytesIO(files["classifier.npz"]), allow_pickle=False)
            if tuple(arrays["features"]) != feature_names():
                raise ValueError("its features are not those of this version")
            scaler = Scaler(arrays["mean"], arrays["scale"])
            return cls(
                SpotNetwork(files["network.onnx"]),
                Classifier(scaler, arrays["weights"], arrays["intercepts"]),
                tuple(float(manifest["thresholds"][str(rate)]) for rate in FALSE_MARK_RATES),
                manifest["training"],
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder} holds no microcalc model of format {FORMAT}: {error}") from error
