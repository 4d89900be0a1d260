"""CPU time of each kind of result for a 13-megapixel mammogram, against pydicom rewriting the same file.

python benchmarks/reports.py
"""

import io
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from pydicom import dcmread

from cadnode.sdk import Findings
from cadnode.settings.schema import OUTPUTS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.images import breast, mammogram
from support.results import DETECTOR, case, cluster


def milliseconds(work):
    """The least of five tries."""
    spent = []
    for _ in range(5):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return 1000 * min(spent)


def rewrite(path):
    """What any writer that holds each item as a pydicom Dataset has to spend."""
    dataset = dcmread(path)
    for _ in dataset.iterall():
        pass
    dataset.save_as(io.BytesIO())


def main():
    marks = [
        cluster(400 + 250 * n, 2000, 90, operating_point=1 if n < 2 else 3, calcifications=15)
        for n in range(8)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        made = case(folder, DETECTOR, (mammogram(breast(4096, 3328)), Findings(clusters=tuple(marks))))
        for kind in OUTPUTS:
            (result,) = made.write(folder, [kind])
            ours, theirs = (
                milliseconds(partial(made.write, folder, [kind])),
                milliseconds(partial(rewrite, result.path)),
            )
            size = result.path.stat().st_size / 1e3
            print(f"{kind:13}{ours:6.0f} ms{size:8.0f} kB   pydicom {theirs:5.0f} ms")


if __name__ == "__main__":
    main()
