"""The node's own delay, how its throughput grows with workers, and what a study costs.

    python -m benchmarks.workflow [--studies 6]

It talks only to servers that it starts on loopback.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import psutil
from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid
from sqlalchemy import select, update

from cadnode.analysis.plugins import find
from cadnode.store.tables import StudyRow, now
from support.images import mammogram
from support.node import Node, Pacs, destination, study
from support.tools import wait_for

REAL_PLUGINS = {"probe": {"enabled": False}}


def delay(folder: Path, count: int = 30) -> None:
    """From the end of the quiet period to the report's arrival, with a plugin that does nothing."""
    quiet, arrived, delays = 0.5, {}, []

    def answer(report: Dataset) -> int:
        arrived.setdefault(report.StudyInstanceUID, now())
        return 0

    with (
        Pacs(answer) as pacs,
        Node(folder, node={"quiet_seconds": quiet}, destinations=[destination(pacs)]) as node,
    ):
        with node.site() as site:
            for _ in range(count + 1):
                images = study(4, ImageComments="nothing")
                uid = images[0].StudyInstanceUID
                node.send(images)
                with site.db.read() as session:
                    due_at = session.scalar(select(StudyRow.due_at).where(StudyRow.uid == uid))
                delays.append((wait_for(lambda uid=uid: arrived.get(uid)) - due_at).total_seconds())
        cpu = sum(psutil.Process(node.process.pid).cpu_times()[:2])
        time.sleep(5)
        idle = (sum(psutil.Process(node.process.pid).cpu_times()[:2]) - cpu) / 5
    warm = delays[1:]
    print(f"report after the quiet period: median {statistics.median(warm):.2f} s, longest {max(warm):.2f} s")
    print(f"an idle node takes {idle:.0%} of a core")


def studies(folder: Path, count: int) -> list[list[Dataset]]:
    """Four views of 3328 x 4096 pixels each, and as many studies of one photograph."""
    demos = {}
    for name in ("microcalc", "cosmesis"):
        (folder / name).mkdir()
        demos[name] = find(name).hook.cadnode_demo(folder=folder / name).paths
    views = [cv2.resize(dcmread(path).pixel_array, (3328, 4096)) for path in demos["microcalc"]]
    made = []
    for _ in range(count):
        uid = generate_uid()
        made.append([mammogram(view, StudyInstanceUID=uid, ImagerPixelSpacing=[0.05] * 2) for view in views])
        photograph = dcmread(demos["cosmesis"][0])
        photograph.StudyInstanceUID, photograph.SOPInstanceUID = generate_uid(), generate_uid()
        made.append([photograph])
    return made


def drain(folder: Path, workers: int, batch: list[list[Dataset]]) -> float:
    """Seconds to work off studies that have all been received, once the workers are warm."""
    settings = {"workers": workers, "quiet_seconds": 3600}
    with (
        Pacs() as pacs,
        Node(folder, node=settings, destinations=[destination(pacs)], plugins=REAL_PLUGINS) as node,
    ):
        process = psutil.Process(node.process.pid)

        def cpu() -> float:
            return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))

        for part in (batch[:4], batch[4:]):
            before = cpu()
            for images in part:
                assert set(node.send(images)) == {0}
            with node.site() as site, site.db.write() as session:
                session.execute(update(StudyRow).where(StudyRow.due_at.is_not(None)).values(due_at=now()))
            started = time.monotonic()
            for images in part:
                wait_for(lambda images=images: pacs.of(images[0].StudyInstanceUID), seconds=600)
            seconds = time.monotonic() - started
        spent = (cpu() - before) / (len(part) / 2)
        assert {node.settled(images[0].StudyInstanceUID)["state"] for images in batch} == {"done"}
        memory = [round(each.memory_info().rss / 1e6) for each in (process, *process.children())]
        node.stop()
    results = sum(path.stat().st_size for path in (folder / "data" / "results").rglob("*.dcm"))
    records = sum(path.stat().st_size for path in (folder / "data").glob("cadnode.db*"))
    pairs = len(batch) / 2
    print(
        f"{workers} worker(s): {seconds:.1f} s; resident MB {memory}; "
        f"a mammography study and a photograph take {spent:.1f} CPU s, "
        f"{results / pairs / 1e6:.2f} MB of results and {records / pairs / 1e3:.0f} kB of records"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=6, help="of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        delay(folder / "delay")
        batch = studies(folder, options.studies + 2)
        one, two = (drain(folder / str(workers), workers, batch) for workers in (1, 2))
        print(f"two workers give {one / two:.2f} times the throughput of one")


if __name__ == "__main__":
    main()
