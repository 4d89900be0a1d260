"""An evaluation as text."""

from collections.abc import Iterator
from typing import Any

from cadnode_cosmesis.scales import SCALES

_WIDTH, _CELL = 58, 26
_LOCATOR_FIGURES = ("map", "f1", "landmark_error", "accuracy")


def summary(report: dict[str, Any]) -> Iterator[str]:
    if report["synthetic"]:
        yield "These figures come from phantoms. They say nothing of real photographs."
    if count := report["photographs"]:
        yield f"Graded {count - len(report['refused'])} of {count} photographs; only those count below."
    for name, figures in report["locator"].items():
        yield from _locator(name, figures)
    for scale, results in report["scores"].items():
        yield f"\n{SCALES[scale].code.meaning:{_WIDTH}} patients  {'accuracy':{_CELL}}weighted kappa"
        if results["model"]:
            yield _line("the model as it is (no result if trained on this set)", results["model"])
        if not results["experiments"]:
            yield "  Too few graded patients to cross-validate."
        for experiment in results["experiments"]:
            yield from _experiment(experiment)
    yield (
        f"\nLearners are refitted and tuned in each of up to {report['folds']} folds by patient, and "
        "95% intervals resample patients. * marks the default."
    )


def _experiment(experiment: dict[str, Any]) -> Iterator[str]:
    name = "{learner}, {features}, {landmarks} landmarks".format(**experiment)
    name += ", treated side known" * experiment["side_known"] + " *" * experiment["default"]
    overall = experiment["cross_validation"]
    yield _line(name, overall)
    for trial, figures in experiment["leave_one_trial_out"].items():
        yield _line(f"  tested on the unseen trial {trial}", figures)
    if experiment["default"]:
        groups = {f"skin tone {tone}": figures for tone, figures in experiment["by_skin_tone"].items()}
        for label, figures in (groups | experiment["by_tracing"]).items():
            yield _line(f"  {label}", figures)
        if "gain" in overall:
            yield _line("  gain over ridge", overall | overall["gain"])
        yield "    confusion, with a row for each true grade:"
        yield from ("    " + "".join(f"{count:6}" for count in row) for row in overall["confusion"])


def _line(name: str, figures: dict[str, Any]) -> str:
    cells = _estimate(figures["accuracy"]), _estimate(figures["weighted_kappa"])
    return f"  {name:{_WIDTH - 2}} {figures['patients']:8}  {cells[0]:{_CELL}}{cells[1]}"


def _locator(name: str, figures: dict[str, Any]) -> Iterator[str]:
    def row(label: str, *cells: str) -> str:
        return f"  {label:{_CELL}}" + "".join(f"{cell:{_CELL}}" for cell in cells).rstrip()

    yield f"\nLocator ({name}): {_estimate(figures['passed_gate'])} of the photographs pass the gate"
    yield from (f"  {count} refused: {reason}" for reason, count in figures["refusals"].items())
    yield row("", "mAP", "F1", "landmark error", "share within 0.05")
    for part in figures["landmark_error"]:
        yield row(part, *(_estimate(figures[key].get(part)) for key in _LOCATOR_FIGURES))
    if figures["by_skin_tone"]:
        yield row("skin tone", "pass the gate", "breast error", "areola error", "nipple error")
    for tone, of_tone in figures["by_skin_tone"].items():
        errors = [of_tone["landmark_error"][part] for part in ("breast", "areola", "nipple")]
        yield row(tone, *map(_estimate, [of_tone["passed_gate"], *errors]))


def _estimate(figure: dict[str, Any] | None) -> str:
    if figure is None or figure["value"] is None:
        return "-"
    return "{:.3f} ({:.3f} to {:.3f})".format(figure["value"], *figure["interval"])
