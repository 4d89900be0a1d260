"""An evaluation as text."""

from collections.abc import Iterator
from typing import Any

from cadnode_cosmesis.scales import SCALES

_WIDTH = 58


def summary(report: dict[str, Any]) -> Iterator[str]:
    if report["synthetic"]:
        yield "These figures come from phantoms. They say nothing of real photographs."
    if count := report["photographs"]:
        yield f"Graded {count - len(report['refused'])} of {count} photographs; only those count below."
    for name, figures in report["locator"].items():
        yield f"\nLocator ({name})"
        yield from _tree(figures, 1)
    for scale, results in report["scores"].items():
        yield f"\n{SCALES[scale].code.meaning:{_WIDTH}} patients  {'accuracy (95%)':22}weighted kappa (95%)"
        if results["model"]:
            yield _line("the model as it is (no result if trained on this set)", results["model"])
        if not results["experiments"]:
            yield "  Too few graded patients to cross-validate."
        for experiment in results["experiments"]:
            yield from _experiment(experiment)
    yield (
        f"\nLearners are refitted and tuned in each of up to {report['folds']} folds by patient, and "
        "intervals resample patients. * marks the default."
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
    cells = [
        "{:.3f} ({:.2f} to {:.2f})".format(figures[key]["value"], *figures[key]["interval"])
        for key in ("accuracy", "weighted_kappa")
    ]
    return f"  {name:{_WIDTH - 2}} {figures['patients']:8}  {cells[0]:21} {cells[1]}"


def _tree(figures: dict[str, Any], depth: int) -> Iterator[str]:
    for name, value in figures.items():
        if isinstance(value, dict) and any(isinstance(inner, dict) for inner in value.values()):
            yield f"{'  ' * depth}{name}"
            yield from _tree(value, depth + 1)
        else:
            yield f"{'  ' * depth}{name}: {_brief(value)}"


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_brief(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
