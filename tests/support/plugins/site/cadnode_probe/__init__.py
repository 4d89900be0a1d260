"""Marks the brightest blob of an MG image at once, unless its Image Comments give an order.

raise, hang, crash, exit, eat (memory), refuse, skip, nothing, stray (a mark off the image), "sleep SECONDS",
"wait PATH" (writes its process ID to PATH.started, and goes on once PATH exists), "raise in select".
"""

import ctypes
import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

from cadnode.sdk import (
    Calcification,
    Cluster,
    Findings,
    ImageKind,
    PluginInfo,
    PluginSettings,
    Refusal,
    hookimpl,
)


class Settings(PluginSettings):
    radius: float = 6
    sleep: float = 0


@hookimpl
def cadnode_describe():
    return PluginInfo(
        name="probe",
        version="1.0",
        title="Probe",
        accepts=(ImageKind(modalities=("MG",)),),
        report="mammography_cad",
        model_dir=Path(__file__).parent / "model",
        settings=Settings,
        operating_points=("strict", "lenient"),
        recommended_operating_point=1,
    )


@hookimpl
def cadnode_load_model(folder):
    model = json.loads((folder / "model.json").read_text())
    time.sleep(model.get("load_seconds", 0))
    return model


@hookimpl
def cadnode_select(study):
    if any(_order(image) == "raise in select" for image in study.images):
        raise RuntimeError("the probe was told to raise")
    skips = {
        i.sop_instance_uid: "It is no mammogram." for i in study.images if i.modality != "MG" and i.is_color
    }
    return skips | {
        i.sop_instance_uid: "The probe was told to skip." for i in study.images if _order(i) == "skip"
    }


@hookimpl
def cadnode_analyze(image, model, settings):
    time.sleep(settings.sleep)
    _obey(*_order(image).split(" ", 1))
    pixels = image.gray()
    if image.spacing_mm is None:
        raise Refusal("The image has no pixel spacing.")
    if _order(image) == "nothing" or not pixels.any():
        return cadnode_rescore(Findings())
    row, column = np.unravel_index(pixels.argmax(), pixels.shape)
    x, y = (-5.0 if _order(image) == "stray" else column + 0.5), row + 0.5
    corners = np.array([x, y]) + settings.radius * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    cluster = Cluster(
        center=(x, y),
        outline=corners.clip(0, pixels.shape[::-1]).tolist(),
        certainty=model["certainty"],
        operating_point=1,
        calcifications=(Calcification(center=(x, y), diameter_mm=0.3),),
    )
    return cadnode_rescore(Findings(clusters=(cluster,)))


@hookimpl
def cadnode_rescore(findings):
    clusters = [cluster.model_dump(mode="json") for cluster in findings.clusters]
    return findings.model_copy(update={"result": {"clusters": clusters}})


@hookimpl
def cadnode_export_training(cases, folder):
    for case in cases:
        np.save(folder / f"{case.name}.npy", case.image.gray())
    marks = {case.name: [cluster.center for cluster in case.findings.clusters] for case in cases}
    (folder / "clusters.json").write_text(json.dumps(marks))


def _order(image):
    return str(image.header.get("ImageComments") or "")


def _obey(order, argument=""):
    match order:
        case "raise":
            raise RuntimeError("the probe was told to raise")
        case "refuse":
            raise Refusal("The probe was told to refuse.")
        case "hang":
            ctypes.PyDLL(None).sleep(3600)  # with the GIL held, like a stuck decoder
        case "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "exit":
            sys.exit(3)
        case "eat":
            hoard = []
            while len(hoard) < 250:  # 5 GB, should no limit stop it
                hoard.append(b"x" * 20_000_000)
                time.sleep(0.005)
        case "sleep":
            time.sleep(float(argument or 1))
        case "wait":
            Path(f"{argument}.started").write_text(str(os.getpid()))
            while not Path(argument).exists():
                time.sleep(0.02)
