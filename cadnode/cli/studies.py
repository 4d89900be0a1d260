"""`cadnode studies`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from cadnode.cli.common import AsJson, Config, Reason, operator, print_json, print_table, printable, site_from
from cadnode.sdk import InputError

if TYPE_CHECKING:
    from cadnode.store.site import Site

app = typer.Typer(help="Look at and repair the work.")
StudyUid = Annotated[str, typer.Argument(metavar="STUDY_UID", help="The Study Instance UID.")]


@contextmanager
def _acting(config: Path | None) -> Iterator["Site"]:
    from cadnode.workflow.actions import ActionError

    try:
        with site_from(config) as site:
            yield site
    except ActionError as error:
        raise InputError(str(error)) from None


@app.command("list")
def list_studies(
    config: Config = None,
    state: Annotated[str | None, typer.Option(help="Only studies in this state, such as failed.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many; 50 unless --json.")] = None,
    as_json: AsJson = False,
) -> None:
    """List studies, newest first."""
    from sqlalchemy import func, select
    from sqlalchemy.orm import selectinload

    from cadnode.store.studies import summary
    from cadnode.store.tables import Run, StudyRow, StudyState

    if state and state.lower() not in get_args(StudyState):
        raise InputError(f"--state: use one of {', '.join(get_args(StudyState))}.")
    chosen = [StudyRow.state == state.lower()] if state else []
    runs = selectinload(StudyRow.runs).load_only(Run.plugin, Run.outcome)
    query = (
        select(StudyRow)
        .where(*chosen)
        .order_by(StudyRow.id.desc())
        .options(selectinload(StudyRow.images), runs)
    )
    with site_from(config) as site, site.db.read() as session:
        found = session.scalars(
            query.limit(limit or (None if as_json else 50)), execution_options={"yield_per": 500}
        )
        studies = [summary(study) for study in found]
        total = session.scalar(select(func.count()).select_from(StudyRow).where(*chosen))
        site.record("studies.listed", actor=operator(), count=len(studies))
    if as_json:
        return print_json(studies)
    rows = [
        (s["study_uid"], s["patient_id"], s["received_at"][:16].replace("T", " "), s["state"], _outcomes(s))
        for s in studies
    ]
    print_table(("Study UID", "Patient ID", "Received (UTC)", "State", "Outcome"), rows)
    return typer.echo(f"{len(studies)} of {total} studies.")


@app.command()
def show(study_uid: StudyUid, config: Config = None, as_json: AsJson = False) -> None:
    """Show a study's images, analyses, results and deliveries."""
    from cadnode.store.studies import account
    from cadnode.workflow.actions import get_study

    with _acting(config) as site, site.db.read() as session:
        study = account(get_study(session, study_uid))
        site.record("study.viewed", actor=operator(), study_uid=study["study_uid"])
    if as_json:
        return print_json(study)
    for name in ("study_uid", "patient_id", "patient_name", "source", "received_at", "state", "problem"):
        if study[name]:
            typer.echo(f"{name.replace('_', ' '):<13}{printable(study[name])}")
    fields = ("id", "sop_instance_uid", "patient_id", "modality", "laterality", "view", "state")
    columns = ("Image", "UID", "Patient ID", "Modality", "Side", "View", "State")
    print_table(columns, ([image[name] for name in fields] for image in study["images"]), "\nImages")
    for run in study["runs"]:
        _show_run(run)
    return None


def _outcomes(study: dict[str, Any]) -> str:
    outcomes = [
        f"{plugin}: {(outcome or 'none yet').replace('_', ' ')}"
        for plugin, outcome in study["outcomes"].items()
    ]
    return " ".join(filter(None, [", ".join(outcomes), study["problem"] and f"({study['problem']})"]))


def _show_run(run: dict[str, Any]) -> None:
    title = (
        f"\n{run['plugin']}, revision {run['revision']} ({run['trigger']}): {run['outcome'] or run['state']}"
    )
    images = ((image["sop_instance_uid"], image["status"], image["reason"]) for image in run["images"])
    print_table(("Image UID", "Status", "Reason"), images, title + (", current" if run["current"] else ""))
    unsent = [{"destination": "", "state": "kept only", "detail": ""}]
    results = (
        (
            result["sop_instance_uid"],
            result["kind"],
            delivery["destination"],
            delivery["state"],
            delivery["detail"],
        )
        for result in run["results"]
        for delivery in result["deliveries"] or unsent
    )
    print_table(("Result UID", "Kind", "Destination", "Delivery", "Answer"), results)


def _queued(study_uid: str, work: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"study_uid": study_uid, "queued": work})
    else:
        typer.echo(f"Queued for the node: {', '.join(work)}.")


@app.command()
def retry(study_uid: StudyUid, config: Config = None, reason: Reason = None, as_json: AsJson = False) -> None:
    """Try a study's failed analyses and undelivered results again."""
    from cadnode.workflow import actions

    with _acting(config) as site:
        _queued(study_uid, actions.retry(site, study_uid, operator(), reason), as_json)


@app.command()
def reprocess(
    study_uid: StudyUid,
    config: Config = None,
    plugin: Annotated[str | None, typer.Option(help="Only this plugin.")] = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Analyse a study again with today's models and settings. The new report replaces the old."""
    from cadnode.workflow import actions

    with _acting(config) as site:
        _queued(study_uid, actions.reprocess(site, study_uid, operator(), reason, plugin), as_json)


@app.command()
def release(
    study_uid: StudyUid,
    patient_id: Annotated[str, typer.Option(help="The patient whose study it is.")],
    config: Config = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Release a study that is held for mixing patients. The others' images are left out."""
    from cadnode.workflow import actions

    with _acting(config) as site:
        actions.release(site, study_uid, patient_id, operator(), reason)
    _queued(study_uid, ["routing"], as_json)


@app.command()
def choose(
    study_uid: StudyUid,
    image: Annotated[int, typer.Option(help="The image's number in `studies show`.")],
    config: Config = None,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Of different images under one UID, choose the one that counts."""
    from cadnode.workflow import actions

    with _acting(config) as site:
        actions.choose_image(site, study_uid, image, operator(), reason)
    _queued(study_uid, ["routing"], as_json)
