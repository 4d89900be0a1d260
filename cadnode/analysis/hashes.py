"""The hashes by which a result names its images, model and software."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import cadnode
from cadnode.analysis.plugins import Plugin

# A file system's clock ticks coarsely, so a file this fresh could change again and keep its stamp.
_SETTLED_NS = 50_000_000


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_hash(folder: Path | None) -> str:
    """Of the names and contents of the folder's files, less its cards (*.md) and hidden files."""
    return _hash(dict(_files(folder)) if folder else {})


def software_hash(plugin: Plugin) -> str:
    """Of the files of cadnode and of the plugin's top-level package, wherever they are installed."""
    files: dict[str, Path] = {}
    for module in (cadnode, sys.modules[plugin.module.partition(".")[0]]):
        for folder in getattr(module, "__path__", ()):
            files |= {f"{module.__name__}/{name}": path for name, path in _files(Path(folder))}
        if not hasattr(module, "__path__") and module.__file__:
            files[module.__name__] = Path(module.__file__)
    return _hash(files)


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files(root: Path) -> Iterator[tuple[str, Path]]:
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        prefix = Path(folder).relative_to(root)
        for name in names:
            if not name.startswith(".") and not name.endswith((".md", ".pyc", "~")):
                yield (prefix / name).as_posix(), Path(folder, name)


def _hash(files: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        try:
            seen = stamp(path)
            content = (
                _remembered(path, seen) if time.time_ns() - seen[-1] > _SETTLED_NS else file_sha256(path)
            )
        except FileNotFoundError:  # a dangling link, or removed since it was listed
            continue
        digest.update(os.fsencode(f"{content}  {name}\n"))
    return f"sha256:{digest.hexdigest()}"


@lru_cache(maxsize=4096)
def _remembered(path: Path, _stamp: tuple[int, ...]) -> str:
    return file_sha256(path)
