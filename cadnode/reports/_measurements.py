"""The measurement report, TID 1500."""

from collections.abc import Iterable, Iterator

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage

from cadnode.reports import _codes as codes
from cadnode.reports import _content as content
from cadnode.reports._codes import PRIVATE_SCHEME, Concept
from cadnode.reports._content import Item
from cadnode.reports._document import LANGUAGE, add_general, add_root, algorithm, observers
from cadnode.reports._header import NOTICE, Kind
from cadnode.reports._marks import Mark, on_image
from cadnode.reports._report import OUTCOMES, Grading, Report, Source
from cadnode.reports._values import dataset, line


def measurement_report(report: Report, kind: Kind) -> Dataset:
    ds = report.new_object(
        kind, ComprehensiveSRStorage, report.flagged("marks" if report.is_cad else "report")
    )
    add_general(ds, report, kind)
    ds.CodingSchemeIdentificationSequence = [
        dataset(CodingSchemeDesignator=PRIVATE_SCHEME, CodingSchemeName="Concepts of cadnode and its plugins")
    ]
    entries = [content.instance("CONTAINS", "IMAGE", source.reference) for source in report.subjects]
    library = content.container("CONTAINS", codes.IMAGE_LIBRARY_GROUP, entries)
    children = [
        LANGUAGE,
        *observers(report.issue.corrected_by),
        content.code("HAS CONCEPT MOD", codes.PROCEDURE_REPORTED, codes.IMAGING_PROCEDURE),
        content.container("CONTAINS", codes.IMAGE_LIBRARY, [library]),
    ]
    if groups := [group for source in report.sources for group in _groups(report, source)]:
        made_by = algorithm("HAS CONCEPT MOD", report)
        children.append(content.container("CONTAINS", codes.IMAGING_MEASUREMENTS, made_by + groups))
    children.append(content.container("CONTAINS", codes.QUALITATIVE_EVALUATIONS, _evaluations(report)))
    add_root(ds, codes.IMAGING_MEASUREMENT_REPORT, "1500", children)
    return ds


def _evaluations(report: Report) -> list[Item]:
    outcome = Concept(report.outcome, PRIVATE_SCHEME, OUTCOMES[report.outcome])
    scores = [report.tracking_name(source, str(g)) for source in report.sources for g in source.gradings]
    comments = (NOTICE, *report.verdicts, *scores, *report.notes, *report.operating_point, *report.history)
    return [
        content.code("CONTAINS", codes.OUTCOME, outcome),
        *(content.text("CONTAINS", codes.COMMENT, comment) for comment in comments),
        *algorithm("CONTAINS", report, [report.software, *report.hashes]),
    ]


def _groups(report: Report, source: Source) -> Iterator[Item]:
    """A TID 1410 group for each mark; a TID 1501 group for each score, and one for the measurements."""
    groups = [(mark.label, _region(source, mark)) for mark in source.marks]
    image = content.instance("CONTAINS", "IMAGE", source.reference, codes.SOURCE_OF_MEASUREMENT)
    groups += [(g.scale.code.meaning, [*_score(g), image]) for g in source.gradings]
    if measurements := source.findings.measurements:
        values = [
            content.number("CONTAINS", Concept.of(m.code), m.value, Concept.of(m.unit)) for m in measurements
        ]
        groups.append(("Measurements", [*values, image]))
    for position, (label, items) in enumerate(groups):
        uid = report.uid("tracking", source.reference.sop_instance_uid, position)
        yield _group(report.tracking_name(source, label), uid, items)


def _group(name: str, uid: str, items: Iterable[Item]) -> Item:
    tracking = [
        content.text("HAS OBS CONTEXT", codes.TRACKING_IDENTIFIER, name),
        content.string("HAS OBS CONTEXT", "UIDREF", codes.TRACKING_UID, uid),
    ]
    return content.container("CONTAINS", codes.MEASUREMENT_GROUP, [*tracking, *items])


def _region(source: Source, mark: Mark) -> list[Item]:
    image = content.instance("SELECTED FROM", "IMAGE", source.reference)
    graphic_type = "POINT" if len(mark.points) == 1 else "POLYLINE"
    site, side = (codes.BREAST, source.laterality) if mark.cluster else (mark.concept, mark.laterality)
    sides = [content.code("HAS CONCEPT MOD", codes.LATERALITY, codes.SIDES[side])] if side else []
    items = [
        content.code("CONTAINS", codes.FINDING, mark.concept),
        content.coordinates(
            "CONTAINS", codes.IMAGE_REGION, graphic_type, on_image(mark.path, source.shape), image
        ),
        content.code("HAS CONCEPT MOD", codes.FINDING_SITE, site, sides),
    ]
    if cluster := mark.cluster:
        if cluster.review != "added":
            items.append(
                content.number("CONTAINS", codes.CERTAINTY_OF_FINDING, cluster.certainty, codes.PERCENT)
            )
        if number := len(cluster.calcifications):
            items.append(content.number("CONTAINS", codes.NUMBER_OF_CALCIFICATIONS, number, codes.NO_UNITS))
        if cluster.review:
            items.append(
                content.text("CONTAINS", codes.COMMENT, f"{cluster.review.capitalize()} by a reader")
            )
    return items


def _score(grading: Grading) -> list[Item]:
    scale, score = grading.scale, grading.score
    name = Concept.of(scale.code)
    grades = {
        grade: Concept(f"{scale.code.value}.{grade}", PRIVATE_SCHEME, meaning)
        for grade, meaning in scale.grades.items()
    }
    # In the name as well as in its own item, since viewers show a value without its neighbours.
    shown = name if score.calibrated else name._replace(meaning=f"{line(name.meaning, 49)} (uncalibrated)")
    items = [
        content.number(
            "CONTAINS",
            codes.PROBABILITY,
            value,
            codes.NO_UNITS,
            [content.code("HAS CONCEPT MOD", name, grades[grade])],
        )
        for grade, value in grading.probabilities.items()
    ]
    items += [
        content.code("CONTAINS", shown, grades[score.grade]),
        content.code(
            "CONTAINS", codes.CALIBRATION, codes.CALIBRATED if score.calibrated else codes.UNCALIBRATED
        ),
    ]
    return items + [content.text("CONTAINS", codes.COMMENT, grading.caveat)] * bool(grading.caveat)
