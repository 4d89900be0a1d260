"""A locator's folder: two networks, three ensembles of trees, and an index of their hashes."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from cadnode.sdk import InputError

FORMAT = 1
INDEX = "locator.json"
NETWORKS = ("torso.onnx", "close_up.onnx")
TREES = ("breast.dat", "areola.dat", "nipple.dat")


def _hashes(folder: Path) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in NETWORKS + TREES}


def write_index(folder: Path) -> None:
    """Complete a folder whose five files are written."""
    index = {"format": FORMAT, "sha256": _hashes(folder)}
    (folder / INDEX).write_text(json.dumps(index, indent=2) + "\n")


def verify(folder: Path) -> None:
    """Raise `InputError` unless the folder holds an undamaged locator that this release reads."""
    try:
        index = json.loads((folder / INDEX).read_text())
        if index["format"] != FORMAT:
            raise InputError(
                f"The locator in {folder} has format {index['format']}; this release reads format {FORMAT}."
            )
        changed = [name for name, hash_ in _hashes(folder).items() if index["sha256"][name] != hash_]
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder} holds no complete locator: {error}") from error
    if changed:
        raise InputError(f"The locator in {folder} is damaged: {changed[0]} has another hash.")
