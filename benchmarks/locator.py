"""The recipe of the shipped cosmesis locator, and its figures, all on phantoms.

python -m benchmarks.locator train FOLDER     writes FOLDER/painted-only, then FOLDER/both
python -m benchmarks.locator figures LOCATOR  prints JSON
"""

import argparse
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cadnode.sdk import Refusal
from cadnode_cosmesis.inference.locating import Locator
from cadnode_cosmesis.inference.locating.detection import Subject
from cadnode_cosmesis.phantoms import RENDERERS, Phantom
from cadnode_cosmesis.phantoms import render_phantom as render
from cadnode_cosmesis.training.locating.evaluate import evaluate_locator
from cadnode_cosmesis.training.locating.metrics import proportion
from cadnode_cosmesis.training.locating.train import train_locator

SPOILED = {
    "cut off": lambda each: each.rgb[: int(each.anatomy.left_breast[9, 1])],
    "blurred": lambda each: cv2.GaussianBlur(each.rgb, (0, 0), 0.035 * each.anatomy.half_inter_pit),
    "darkened": lambda each: (each.rgb * 0.15).astype(np.uint8),
    "turned": lambda each: np.rot90(each.rgb),
}


def train(folder: Path) -> None:
    first = folder / "painted-only"
    painted = [render(seed, "painted", 448) for seed in range(2000)]
    unfit = [(render(n, "painted", 256, mastectomy=True), Subject.MASTECTOMY) for n in range(2000, 2200)]
    if not (first / "locator.json").exists():
        train_locator(painted, first, steps=4000, unfit=unfit, progress=print)

    both = painted + [render(seed, "sculpted", 416) for seed in range(3000, 5000)]
    unfit += [(render(n, "sculpted", 224, mastectomy=True), Subject.MASTECTOMY) for n in range(5000, 5200)]
    unfit += [(render(n, "sculpted", 224, oblique=True), Subject.SIDE) for n in range(5200, 5400)]
    train_locator(both, folder / "both", 1, start=first, steps=9000, unfit=unfit, progress=print)


def refused(locator: Locator, pictures: Iterable[np.ndarray]) -> Any:
    def refuses(rgb: np.ndarray) -> bool:
        try:
            locator.locate(rgb)
        except Refusal:
            return True
        return False

    return proportion([refuses(rgb) for rgb in pictures])


def invents_a_nipple(locator: Locator, phantom: Phantom) -> bool:
    try:
        found = locator.locate(phantom.rgb).parts()
    except Refusal:
        return False
    absent = [name for name, part in phantom.anatomy.parts().items() if part is None]
    return any(found[name] is not None for name in absent)


def figures(locator: Locator) -> dict[str, Any]:
    sets = {
        "sculpted": [render(seed, "sculpted") for seed in range(20_000, 20_100)],
        "painted": [render(seed, "painted") for seed in range(21_000, 21_100)],
    }
    unfit = {
        name: map(spoil, sets["sculpted"][:20] + sets["painted"][:20]) for name, spoil in SPOILED.items()
    }
    unfit["mastectomy"] = (render(n, RENDERERS[n % 2], mastectomy=True).rgb for n in range(22_000, 22_040))
    unfit["oblique"] = (render(n, "sculpted", oblique=True).rgb for n in range(22_000, 22_040))
    small = ((n, render(n, "painted", 64).anatomy) for n in itertools.count(23_000))
    excised = (n for n, anatomy in small if anatomy.left_nipple is None or anatomy.right_nipple is None)
    without = [render(n, RENDERERS[n % 2]) for n in itertools.islice(excised, 40)]
    return {
        **{name: evaluate_locator(locator, phantoms) for name, phantoms in sets.items()},
        "refused": {name: refused(locator, pictures) for name, pictures in unfit.items()},
        "invented": proportion([invents_a_nipple(locator, phantom) for phantom in without]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["train", "figures"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.job == "train":
        train(options.folder)
    else:
        print(json.dumps(figures(Locator.load(options.folder)), indent=1))


if __name__ == "__main__":
    main()
