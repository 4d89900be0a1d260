"""A model folder: locator/, scores.json and scores.npz. docs/cosmesis-training.md has the format."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from cadnode.sdk import InputError
from cadnode_cosmesis.estimators import Grader, KernelSVC, LassoGrader, OrdinalNet
from cadnode_cosmesis.inference.features import Reference
from cadnode_cosmesis.inference.locating import Locator
from cadnode_cosmesis.inference.scoring import Scorer
from cadnode_cosmesis.scales import SCALES

LOCATOR = "locator"
INDEX, _ARRAYS = "scores.json", "scores.npz"
_GRADERS: dict[str, type[Grader]] = {kind.__name__: kind for kind in (LassoGrader, KernelSVC, OrdinalNet)}


class _StoredScorer(BaseModel):
    learner: str
    parameters: dict[str, str | int | float | None]
    calibrated: bool
    basis: str


class _Index(BaseModel):
    format: Literal[1]
    photograph: dict[str, _StoredScorer]
    outline: dict[str, _StoredScorer]


@dataclass(frozen=True, eq=False)
class Scorers:
    """All of a model that comes after the landmarks."""

    reference: Reference
    photograph: dict[str, Scorer]
    """One for each of the six scales."""
    outline: dict[str, Scorer]
    """Those that take the relative measures alone."""

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {"mean_shape": self.reference.mean_shape, "words": self.reference.words}
        index = _Index(format=1, photograph={}, outline={})
        for group in ("photograph", "outline"):
            for scale, scorer in getattr(self, group).items():
                getattr(index, group)[scale] = _StoredScorer(
                    learner=type(scorer.grader).__name__,
                    parameters=scorer.grader.get_params(),
                    calibrated=scorer.calibrated,
                    basis=scorer.basis,
                )
                arrays[f"{group}.{scale}.inputs"] = np.array(scorer.inputs)
                for name, value in vars(scorer.grader).items():
                    if name.endswith("_"):  # scikit-learn's mark of a fitted attribute
                        bulky = name == "support_vectors_"
                        arrays[f"{group}.{scale}.{name}"] = np.asarray(value, np.float16 if bulky else None)
        (folder / INDEX).write_text(index.model_dump_json(indent=1) + "\n", encoding="utf-8")
        np.savez_compressed(folder / _ARRAYS, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            index = _Index.model_validate_json((folder / INDEX).read_bytes())
            with (folder / _ARRAYS).open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            return cls(
                Reference(arrays["mean_shape"], arrays["words"]),
                {scale: _scorer("photograph", scale, index.photograph[scale], arrays) for scale in SCALES},
                {scale: _scorer("outline", scale, stored, arrays) for scale, stored in index.outline.items()},
            )
        except ValidationError as error:
            raise InputError(f"{folder / INDEX} is damaged, or was written by a later cadnode") from error
        except KeyError as error:
            raise InputError(f"{folder} is no complete cosmesis model: it lacks {error}") from error
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{folder} is no cosmesis model: {error}") from error


def _scorer(group: str, scale: str, stored: _StoredScorer, arrays: dict[str, Any]) -> Scorer:
    grader, prefix = _GRADERS[stored.learner](), f"{group}.{scale}."
    grader.set_params(**stored.parameters)
    for key, value in arrays.items():
        if key.startswith(prefix) and key.endswith("_") and not key.endswith("__"):
            setattr(grader, key.removeprefix(prefix), value[()])
    inputs = tuple(arrays[f"{prefix}inputs"].tolist())
    return Scorer(scale, grader, inputs, stored.calibrated, stored.basis)


@dataclass(frozen=True, eq=False)
class Model:
    locator: Locator
    scorers: Scorers

    @classmethod
    def load(cls, folder: Path) -> Self:
        scorers = Scorers.load(folder)
        return cls(Locator.load(folder / LOCATOR), scorers)
