"""From a set's folder to its observations, with a plain account of what the set lacks."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from cadnode.sdk import DamagedImage, InputError, Refusal

from .dataset import KINDS, Case, patch_files
from .observations import Observation, lift_templates, observe

ENOUGH_NORMALS = 40
"""With fewer normal images a new network would know too little tissue, and thresholds are rough."""

T = TypeVar("T")


class Track(Protocol):
    """Yields the items, showing progress."""

    def __call__(self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


@dataclass(frozen=True)
class Prepared:
    observations: list[Observation]
    summary: dict[str, Any]


def require_enough(cases: Sequence[Case], what: str = "the set") -> None:
    kinds = Counter(case.kind for case in cases)
    if kinds["positive"] < 1 or kinds["normal"] < 2:
        raise InputError(
            f"{what} has {kinds['positive']} positive and {kinds['normal']} normal images, "
            "and needs at least 1 positive and 2 normal"
        )


def prepare(
    folder: Path, cases: Sequence[Case], copies: int, seed: int, track: Track, warn: Callable[[str], None]
) -> Prepared:
    templates = lift_templates(patch_files(folder, cases)) if copies else []
    observations, left_out = [], {}
    for case in track(cases, "Measuring images"):
        try:
            observations.append(observe(case, templates, copies, seed))
        except (Refusal, DamagedImage) as error:
            left_out[case.name] = str(error)
            warn(f"{case.name} is left out: {error}")
    used = [seen.case for seen in observations]
    require_enough(used, "without the images that were left out, the set")
    kinds = Counter(case.kind for case in used)
    if kinds["normal"] < ENOUGH_NORMALS:
        warn(
            f"with {kinds['normal']} normal images, the rates of false marks are rough; "
            f"{ENOUGH_NORMALS} or more steady them"
        )
    summary = {
        "patients": len({case.patient for case in used}),
        "images": {kind: kinds[kind] for kind in KINDS},
        "clusters": sum(len(case.boxes) for case in used),
        "simulated": dict(Counter(i.kind for seen in observations for i in seen.insertions)),
        "left_out": left_out,
    }
    return Prepared(observations, summary)
