"""The hooks. Every cadnode command imports this module, so the heavy ones are imported on use."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Typer

from cadnode.sdk import (
    Cluster,
    Demo,
    Findings,
    Image,
    ImageKind,
    PluginInfo,
    Refusal,
    Study,
    TrainingCase,
    hookimpl,
    shipped_model,
)

from . import FALSE_MARK_RATES, RECOMMENDED_OPERATING_POINT
from .selection import caveats, skipped_images

if TYPE_CHECKING:
    from .inference.model import Model

_MOST_TINT = 3  # mean difference between a pixel's channels, of 255


@hookimpl
def cadnode_describe() -> PluginInfo:
    return PluginInfo(
        name="microcalc",
        version=version("cadnode"),
        title="Calcification CAD",
        accepts=(ImageKind(modalities=("MG",), color=False),),
        report="mammography_cad",
        model_dir=shipped_model("microcalc"),
        operating_points=tuple(f"About {rate:g} false marks an image" for rate in FALSE_MARK_RATES),
        recommended_operating_point=RECOMMENDED_OPERATING_POINT,
    )


@hookimpl
def cadnode_select(study: Study) -> Mapping[str, str]:
    return skipped_images(study)


@hookimpl
def cadnode_load_model(folder: Path) -> "Model":
    from .inference.model import Model

    return Model.load(folder)


@hookimpl
def cadnode_analyze(image: Image, model: "Model") -> Findings:
    import numpy as np

    from .inference.detector import detect

    spacing = _spacing(image)
    if image.is_color and np.ptp(image.rgb()[::4, ::4], axis=2).mean() > _MOST_TINT:
        raise Refusal("it is a colour picture, not a mammogram")
    return _with_clusters(Findings(notes=caveats(image)), detect(image.gray(), spacing, model))


@hookimpl
def cadnode_rescore(image: Image, findings: Findings, model: "Model") -> Findings:
    from .inference.detector import explain

    drawn = [cluster for cluster in findings.clusters if cluster.review == "added"]
    explained = iter(explain(image.gray(), _spacing(image), drawn, model) if drawn else ())
    return _with_clusters(
        findings, [next(explained) if c.review == "added" else c for c in findings.clusters]
    )


@hookimpl
def cadnode_export_training(cases: Sequence[TrainingCase], folder: Path) -> None:
    from .training.export import export_set

    export_set(cases, folder)


@hookimpl
def cadnode_commands() -> Typer:
    from .commands import app

    return app


@hookimpl
def cadnode_demo(folder: Path) -> Demo:
    from .demo import write_study

    return Demo(write_study(folder))


def _spacing(image: Image) -> tuple[float, float]:
    if image.spacing_mm is None:
        raise Refusal("the image states no pixel spacing, and none is configured for it")
    return image.spacing_mm


def _with_clusters(findings: Findings, clusters: Sequence[Cluster]) -> Findings:
    listed = [cluster.model_dump(mode="json", exclude_none=True) for cluster in clusters]
    return findings.model_copy(update={"clusters": tuple(clusters), "result": {"clusters": listed}})
