"""The work that the tables show as unfinished, each piece under an ID derived from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import exists, select
from sqlalchemy.orm import Session, aliased

from cadnode.settings.schema import Settings
from cadnode.store.tables import UNFINISHED, Delivery, Link, Run, StudyRow, now
from cadnode.workflow.delivering import due_deliveries

Queue = Literal["plan", "run", "deliver"]
_AHEAD = 200
"""A long backlog stays in the tables; only this much of it is in the queues."""


@dataclass(frozen=True)
class Work:
    queue: Queue
    id: str
    subject: int | str
    backlog: bool = False


def unfinished(session: Session, settings: Settings) -> Iterator[Work]:
    quiet = select(StudyRow.id, StudyRow.due_at, StudyRow.backlog).where(StudyRow.due_at <= now())
    for study_id, due_at, backlog in session.execute(
        quiet.order_by(StudyRow.backlog, StudyRow.due_at).limit(_AHEAD)
    ):
        yield Work("plan", f"plan:{study_id}:{due_at:%Y%m%dT%H%M%S.%f}", study_id, backlog)

    # A revision names the one that it replaces, so it waits for it.
    earlier = aliased(Run)
    waits = exists().where(
        earlier.study_id == Run.study_id,
        earlier.plugin == Run.plugin,
        earlier.revision < Run.revision,
        earlier.finished_at.is_(None),
    )
    runs = select(Run.id, StudyRow.backlog).join(Run.study).where(Run.state.in_(UNFINISHED), ~waits)
    for run_id, backlog in session.execute(runs.order_by(StudyRow.backlog, Run.id).limit(_AHEAD)):
        yield Work("run", f"run:{run_id}", run_id, backlog)

    if settings.node.silent or not session.scalar(select(exists().where(Delivery.state == "pending"))):
        return
    for destination in settings.destinations:
        link = session.get(Link, destination.name)
        if (link is None or link.due_at <= now()) and session.scalar(
            due_deliveries(destination.name).limit(1)
        ):
            yield Work(
                "deliver", f"deliver:{destination.name}:{link.rounds if link else 0}", destination.name
            )
