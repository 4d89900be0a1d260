"""What the node demands of a plugin and of its findings. `check_plugin` demands the same."""

from collections.abc import Iterator, Mapping

import pluggy

from cadnode.imaging.image import Image
from cadnode.sdk import _hookspecs
from cadnode.sdk._description import PluginInfo
from cadnode.sdk._findings import Findings, Point
from cadnode.sdk._study import Study


class PluginError(Exception):
    """A plugin broke the contract."""


def register(plugin: object) -> tuple[PluginInfo, pluggy.HookRelay]:
    """Its description and its hooks. A hook that it lacks returns None."""
    manager = pluggy.PluginManager("cadnode")
    manager.add_hookspecs(_hookspecs)
    try:
        manager.register(plugin)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise PluginError(str(error)) from error
    for name in ("cadnode_describe", "cadnode_analyze"):
        if not getattr(manager.hook, name).get_hookimpls():
            raise PluginError(f"it has no {name} marked with @hookimpl")
    info = manager.hook.cadnode_describe()
    if not isinstance(info, PluginInfo):
        raise PluginError(f"cadnode_describe returned {type(info).__name__}, not PluginInfo")
    return info, manager.hook


def checked_skips(skips: object, study: Study) -> dict[str, str]:
    if skips is None:
        return {}
    if not isinstance(skips, Mapping) or not all(
        isinstance(why, str) and why.strip() for why in skips.values()
    ):
        raise PluginError("cadnode_select must return a reason for each SOP Instance UID to skip")
    if not set(skips) <= {image.sop_instance_uid for image in study.images}:
        raise PluginError("cadnode_select named an image that is not in the study")
    return {str(uid): str(why) for uid, why in skips.items()}


def checked_findings(findings: object, image: Image, info: PluginInfo) -> Findings:
    """The findings as they will read back from storage, if a report can truthfully hold them."""
    if not isinstance(findings, Findings):
        raise PluginError(f"it returned {type(findings).__name__}, not Findings")
    try:
        # model_copy() and model_construct() skip validation.
        stored = Findings.model_validate(findings.model_dump(warnings=False))
        stored = Findings.model_validate_json(stored.model_dump_json())
    except ValueError as error:
        raise PluginError(f"its findings are invalid: {error}") from error
    if fault := next(_faults(stored, image, info), None):
        raise PluginError(fault)
    return stored


def _faults(findings: Findings, image: Image, info: PluginInfo) -> Iterator[str]:
    rows, columns = image.shape
    for x, y in _points(findings):
        if not (0 <= x <= columns and 0 <= y <= rows):
            yield f"the point [{x:g}, {y:g}] lies off the image of {columns} × {rows} pixels"
    for cluster in findings.clusters:
        if cluster.operating_point > len(info.operating_points):
            yield f"operating point {cluster.operating_point} is above the last, {len(info.operating_points)}"
    for kind, names in (
        ("region", [region.name for region in findings.regions]),
        ("score", [score.scale for score in findings.scores]),
    ):
        yield from (f"the {kind} {name} stands twice" for name in names if names.count(name) > 1)
    scales = {scale.name: scale for scale in info.scales}
    for score in findings.scores:
        if score.scale not in scales:
            yield f"the scale {score.scale} is not among those that it describes"
        elif score.grade not in (grades := scales[score.scale].grades):
            yield f"{score.grade} is no grade of the scale {score.scale}"
        elif len(score.probabilities) != len(grades):
            yield f"the score {score.scale} needs a probability for each of its {len(grades)} grades"
        elif min(score.probabilities) < 0 or abs(sum(score.probabilities) - 1) > 0.02:
            yield f"the probabilities of the score {score.scale} are negative or do not add up to 1"


def _points(findings: Findings) -> Iterator[Point]:
    for cluster in findings.clusters:
        yield cluster.center
        yield from cluster.outline
        yield from (calcification.center for calcification in cluster.calcifications)
    for region in findings.regions:
        yield from region.points
