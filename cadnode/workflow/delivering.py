"""The step that sends a destination what is due to it, and books each answer."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import Select, exists, or_, select
from sqlalchemy.orm import Session, aliased

from cadnode.network.destinations import sender_for
from cadnode.network.sending import Answer, Parcel, Unreachable
from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import Destination
from cadnode.store import audit
from cadnode.store.site import Site
from cadnode.store.studies import refresh
from cadnode.store.tables import Delivery, Link, Result, Run, now

log = logging.getLogger(__name__)

_BATCH = 100


def due_deliveries(destination: str) -> Select[Delivery]:
    """Oldest first. A rejection note waits for the study's earlier objects, lest they arrive after it."""
    earlier, its_result, its_run = aliased(Delivery), aliased(Result), aliased(Run)
    waits = exists().where(
        its_run.study_id == Run.study_id,
        its_result.run_id == its_run.id,
        earlier.result_id == its_result.id,
        earlier.destination == destination,
        earlier.state == "pending",
        its_result.id < Result.id,
    )
    return (
        select(Delivery)
        .join(Delivery.result)
        .join(Result.run)
        .where(Delivery.state == "pending", Delivery.destination == destination, Delivery.due_at <= now())
        .where(or_(Result.kind != "rejection", ~waits))
        .order_by(Delivery.id)
    )


def deliver(site: Site, name: str) -> None:
    destination = site.settings.destination(name)
    if destination is None or site.settings.node.silent:
        return
    with site.db.read() as session:
        parcels = {}
        for delivery in session.scalars(due_deliveries(name).limit(_BATCH)):
            result = delivery.result
            parcel = Parcel(site.spool.result(result.sha256), result.sop_class_uid, result.sop_instance_uid)
            parcels[parcel] = delivery.id
    for parcel in [parcel for parcel in parcels if not parcel.path.is_file()]:
        _book(site, destination, parcels.pop(parcel), Answer(parcel, "refused", "its file is missing"))
    error = None
    try:
        for answer in sender_for(site.settings, destination).send(list(parcels)) if parcels else ():
            _book(site, destination, parcels[answer.parcel], answer)
    except (Unreachable, SettingsError) as problem:
        error = str(problem)
    with site.db.write() as session:
        _end_round(session, destination, error)


def _next_try(destination: Destination, failures: int) -> datetime:
    seconds = destination.retry_seconds * 2 ** min(failures - 1, 30)
    return now() + timedelta(seconds=min(seconds, destination.max_retry_seconds))


def _book(site: Site, destination: Destination, delivery_id: int, answer: Answer) -> None:
    with site.db.write() as session:
        delivery = session.get_one(Delivery, delivery_id)
        if delivery.state != "pending":
            return
        is_news = answer.verdict != "try_later" or answer.detail != delivery.detail
        delivery.attempts, delivery.detail = delivery.attempts + 1, answer.detail
        if answer.verdict == "stored":
            delivery.state, delivery.delivered_at = "delivered", now()
        elif answer.verdict == "refused":
            delivery.state = "refused"
            log.warning("%s refused result %s", destination.name, answer.parcel.sop_instance_uid)
        else:
            delivery.due_at = _next_try(destination, delivery.attempts)
        study = delivery.result.run.study
        refresh(study)
        if is_news:
            audit.record(
                session,
                {"stored": "delivery.stored", "refused": "delivery.refused"}.get(
                    answer.verdict, "delivery.deferred"
                ),
                key=f"{answer.parcel.sop_instance_uid}:{destination.name}:{delivery.attempts}",
                study_uid=study.uid,
                destination=destination.name,
                sop_class_uid=answer.parcel.sop_class_uid,
                sop_instance_uid=answer.parcel.sop_instance_uid,
                answer=answer.detail,
            )


def _end_round(session: Session, destination: Destination, error: str | None) -> None:
    link = session.get(Link, destination.name) or Link(destination=destination.name, rounds=0, failures=0)
    session.add(link)
    if error != link.error:  # a weekend's outage is two entries, not thousands
        action = "destination.unreachable" if error else "destination.restored"
        log.log(logging.WARNING if error else logging.INFO, "%s: %s", destination.name, error or "it is back")
        with session.no_autoflush:
            audit.record(session, action, reason=error, destination=destination.name, failures=link.failures)
    link.rounds, link.error = link.rounds + 1, error
    link.failures = link.failures + 1 if error else 0
    link.due_at = _next_try(destination, link.failures) if error else now()
