"""`cadnode microcalc train` and `evaluate`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from rich.console import Console
from rich.progress import track
from typer import Argument, Option, Typer, echo

from cadnode.sdk import InputError, shipped_model

if TYPE_CHECKING:
    from .training.dataset import Case
    from .training.fit import Recipe

app = Typer(help="Train and evaluate the calcification detector.", no_args_is_help=True)

T = TypeVar("T")


class Network(StrEnum):
    auto = "auto"
    new = "new"
    shipped = "shipped"


SetFolder = Annotated[
    Path, Argument(metavar="SET", help="A folder with images.csv, clusters.csv and images.")
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, help="The same seed and set give one result, to rounding.")
]
WhichNetwork = Annotated[
    Network, Option(help="Train a new spot network or keep the shipped one; auto keeps it for a small set.")
]
Folds = Annotated[int, Option(min=2, help="Groups of patients for cross-validation.")]
Steps = Annotated[int, Option(min=20, help="Training steps of a new spot network.")]
Copies = Annotated[int, Option(min=0, help="Simulated copies of each image that has no cluster.")]
Members = Annotated[int, Option(min=1, help="RVMs in the ensemble.")]

_FOLDS, _STEPS, _COPIES, _MEMBERS = 4, 3000, 3, 101


@app.command()
def train(
    folder: SetFolder,
    out: Annotated[Path, Option(help="The model folder to write.")] = Path("microcalc-model"),
    folds: Folds = _FOLDS,
    seed: Seed = 0,
    network: WhichNetwork = Network.auto,
    steps: Steps = _STEPS,
    copies: Copies = _COPIES,
    members: Members = _MEMBERS,
) -> None:
    """Train a model on a marked set of mammograms."""
    from threadpoolctl import threadpool_limits

    from .training.calibrate import calibrate
    from .training.fit import Recipe, fit
    from .training.prepare import prepare

    cases = _read(folder)
    recipe = _with_network(Recipe(seed, copies, steps, members), network, cases)
    fold_of = _calibration_folds(cases, folds, seed)
    _make(out)
    prepared = prepare(folder, cases, copies, seed, _track, _warn)
    with threadpool_limits(1):
        with Console(stderr=True).status("Fitting the model"):
            model, _ = fit(prepared.observations, recipe)
        if fold_of:
            model = calibrate(model, prepared.observations, fold_of, recipe, _track)
    summary = prepared.summary
    basis = f"{folds}-fold cross-validation" if fold_of else "the training images"
    replace(model, training={"set": summary, "recipe": recipe.summary(), "thresholds_from": basis}).save(out)
    echo(
        f"Trained on {len(prepared.observations)} images of {summary['patients']} patients, with "
        f"{summary['clusters']} clusters. Wrote {out}; test it on other patients before use."
    )


@app.command()
def evaluate(
    folder: SetFolder,
    out: Annotated[Path, Option(help="The folder for the curves and marks.")] = Path("microcalc-evaluation"),
    model: Annotated[
        Path | None,
        Option(help="Test this model folder, or 'shipped', on the set instead of cross-validating."),
    ] = None,
    folds: Folds = _FOLDS,
    sources: Annotated[bool, Option(help="Also train without each source in turn, and test on it.")] = True,
    seed: Seed = 0,
    network: WhichNetwork = Network.auto,
    steps: Steps = _STEPS,
    copies: Copies = _COPIES,
    members: Members = _MEMBERS,
) -> None:
    """Cross-validate by patient, and write FROC curves for the ensemble and its two baselines."""
    from threadpoolctl import threadpool_limits

    from .inference.model import Model
    from .training import reporting
    from .training.evaluate import Trial, assign_folds, cross_validate, leave_each_source_out
    from .training.fit import Recipe
    from .training.prepare import prepare

    cases = _read(folder)
    report: dict[str, Any]
    if model is not None:
        tested = Model.load(shipped_model("microcalc") if model == Path("shipped") else model)
        _make(out)
        prepared = prepare(folder, cases, 0, seed, _track, _warn)
        trial = Trial()
        trial.add(tested, prepared.observations, {})
        report = {"method": "A trained model, on patients that it must not have learned from"}
    else:
        fold_of = assign_folds(cases, folds, seed)
        recipe = _with_network(Recipe(seed, copies, steps, members), network, cases)
        _make(out)
        prepared = prepare(folder, cases, copies, seed, _track, _warn)
        report = {"method": f"{folds}-fold cross-validation by patient", "recipe": recipe.summary()}
        with threadpool_limits(1):
            trial = cross_validate(prepared.observations, fold_of, recipe, _track)
            if sources:
                report["source_left_out"] = leave_each_source_out(prepared.observations, recipe, _track)
    report |= {"set": prepared.summary, **trial.report(seed)}
    reporting.write(report, trial.marks, out)
    Console().print(reporting.table(report))
    echo(f"Wrote froc.json, froc.png and marks.csv to {out}.")


def _read(folder: Path) -> "list[Case]":
    from .training.dataset import read_set
    from .training.prepare import require_enough

    cases = read_set(folder)
    require_enough(cases)
    return cases


def _calibration_folds(cases: "Sequence[Case]", folds: int, seed: int) -> dict[str, int] | None:
    from .training.evaluate import assign_folds
    from .training.prepare import ENOUGH_NORMALS

    reason = f"cross-validating them needs {ENOUGH_NORMALS} normal images"
    if sum(case.kind == "normal" for case in cases) >= ENOUGH_NORMALS:
        try:
            return assign_folds(cases, folds, seed)
        except InputError as error:
            reason = str(error)
    _warn(
        f"the thresholds come from the training images, so expect more false marks than they name: {reason}"
    )
    return None


def _with_network(recipe: "Recipe", choice: Network, cases: "Sequence[Case]") -> "Recipe":
    from .inference.model import Model
    from .training.prepare import ENOUGH_NORMALS

    if choice is Network.auto and sum(case.kind == "normal" for case in cases) < ENOUGH_NORMALS:
        _warn(f"the shipped spot network is kept: a new one needs {ENOUGH_NORMALS} normal images")
        choice = Network.shipped
    if choice is Network.shipped:
        return replace(recipe, network=Model.load(shipped_model("microcalc")).network)
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError("a new network needs cadnode's train extra: install it, or pass --network shipped")
    return recipe


def _make(out: Path) -> None:
    """Before the long work, so that a wrong --out loses none of it."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from error


def _track(items: Sequence[T], description: str, /) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, description, console=console, transient=True, disable=not console.is_terminal)


def _warn(message: str) -> None:
    echo(f"Note: {message}.", err=True)
