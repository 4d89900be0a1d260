"""How fast the node takes 27 MB mammograms from storescu, as a ratio to Orthanc in the same run.

    PYTHONPATH=tests python -m benchmarks.receive

Both sync each image to the same disk before they answer. All traffic stays on loopback.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from pydicom.uid import generate_uid

from support.images import mammogram, save
from support.node import LOOPBACK, Node
from support.orthanc import Orthanc
from support.tools import need

ROWS, COLUMNS, VIEWS = 4096, 3328, 4
MOST_SECONDS = 180
TARGET = 1.0


def write_study(folder: Path, pixels: np.ndarray) -> list[Path]:
    """New UIDs each time, so that neither receiver meets a duplicate."""
    uid = generate_uid(None)
    paths = [save(mammogram(pixels, StudyInstanceUID=uid), folder / f"{view}.dcm") for view in range(VIEWS)]
    for path in paths:  # else the first receiver's syncs would wait for these files
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return paths


def send(paths: list[Path], ae_title: str, port: int, receiver: psutil.Process) -> tuple[float, float]:
    """The seconds that one association took, and the receiver's CPU seconds."""
    command = [need("storescu"), "-R", "-aet", "SCANNER", "-aec", ae_title, LOOPBACK, str(port), *paths]
    cpu, start = sum(receiver.cpu_times()[:2]), time.perf_counter()
    subprocess.run(command, check=True, timeout=MOST_SECONDS, env=os.environ | {"TCP_NODELAY": "1"})
    return time.perf_counter() - start, sum(receiver.cpu_times()[:2]) - cpu


def measure(folder: Path, rounds: int) -> dict[str, float]:
    pixels = np.random.default_rng(0).integers(0, 4096, (ROWS, COLUMNS), np.uint16)
    strict = {"DicomAlwaysAllowStore": False, "DicomCheckModalityHost": True, "SyncStorageArea": True}
    # The quiet period outlasts the run, so that no analysis competes with either receiver.
    node = Node(folder / "node", node={"quiet_seconds": 3600}, sources=[{"ae_title": "SCANNER"}])
    orthanc = Orthanc(folder / "orthanc", modalities={"scanner": ("SCANNER", 104)}, **strict)
    times: dict[str, list[tuple[float, float]]] = {"node": [], "orthanc": []}
    with node, orthanc:
        peers = {
            "node": ("CADNODE", node.port, psutil.Process(node.process.pid)),
            "orthanc": (orthanc.ae_title, orthanc.port, psutil.Process(orthanc._process.pid)),
        }
        deadline = time.monotonic() + MOST_SECONDS
        for number in range(rounds + 1):
            paths = write_study(folder / "study", pixels)
            for name in sorted(peers, reverse=bool(number % 2)):
                times[name].append(send(paths, *peers[name]))
            if number and time.monotonic() > deadline:
                break
        sent = VIEWS * len(times["node"])
        assert len(node.audit("image.received")) == len(orthanc.find()) == sent, "an image was not stored"
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    timed = {name: np.array(each[1:]) for name, each in times.items()}  # the first round warms up
    ratios = timed["orthanc"][:, 0] / timed["node"][:, 0]
    figures = {"ratio": statistics.median(ratios), "lowest": min(ratios), "highest": max(ratios)}
    for name, each in timed.items():
        figures[f"{name}_mb_s"] = megabytes / statistics.median(each[:, 0])
        figures[f"{name}_cpu_ms"] = 1000 * each[:, 1].mean() / VIEWS
    return {key: round(float(value), 2) for key, value in figures.items()} | {"rounds": len(ratios)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10, choices=range(1, 51), metavar="1..50")
    parser.add_argument("--folder", type=Path, help="on the disk to measure; a round writes 220 MB")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        figures = measure(Path(folder), options.rounds)
    if options.json:
        print(json.dumps(figures))
    else:
        print(f"Receiving {figures['rounds']} studies of {VIEWS} images of 27 MB, in turns:")
        for name in ("node", "orthanc"):
            speed, cpu = figures[f"{name}_mb_s"], figures[f"{name}_cpu_ms"]
            print(f"  {name:<8}{speed:5.0f} MB/s, {cpu:.0f} ms of CPU an image")
        spread = f"{figures['lowest']:.2f} to {figures['highest']:.2f}"
        print(f"  ratio   {figures['ratio']:5.2f} (median; rounds {spread}; target {TARGET})")
    return int(figures["ratio"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
