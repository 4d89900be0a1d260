"""The Mammography CAD SR, TID 4000."""

from collections.abc import Iterator, Sequence

from pydicom import Dataset
from pydicom.uid import MammographyCADSRStorage

from cadnode.reports import _codes as codes
from cadnode.reports import _content as content
from cadnode.reports._codes import Concept
from cadnode.reports._content import Item, Relationship
from cadnode.reports._document import LANGUAGE, add_general, add_root, algorithm
from cadnode.reports._header import NOTICE
from cadnode.reports._marks import on_image, operating_point, ranked
from cadnode.reports._report import OUTCOMES, Report, Source, quantity
from cadnode.reports._values import read_date, read_orientation, read_time
from cadnode.sdk import Calcification, Cluster

_LIBRARY = (1, 2)
"""The Image Library's position: the root's second child."""
_REVIEWS = {"accepted": "Accepted by a reader", "added": "Added by a reader, not found by the algorithm"}


def cad_report(report: Report) -> Dataset:
    ds = report.new_object("sr", MammographyCADSRStorage, report.flagged("report"))
    add_general(ds, report, "sr")
    library = content.container("CONTAINS", codes.IMAGE_LIBRARY, map(_library_entry, report.subjects))
    analyses = content.code("CONTAINS", codes.SUMMARY_OF_ANALYSES, codes.NOT_ATTEMPTED)
    children = [LANGUAGE, library, _findings_summary(report), _detections_summary(report), analyses]
    add_root(ds, codes.MAMMOGRAPHY_CAD_REPORT, "4000", children)
    return ds


def _library_entry(source: Source) -> Item:
    """TID 4020."""
    context: Relationship = "HAS ACQ CONTEXT"
    header, view = source.header, source.image.view if source.image else None
    coded = (
        (codes.IMAGE_LATERALITY, codes.BREASTS.get(source.laterality or "")),
        (codes.IMAGE_VIEW, codes.VIEWS.get(view or "")),
    )
    directions = zip(
        (codes.ORIENTATION_ROW, codes.ORIENTATION_COLUMN), read_orientation(header), strict=False
    )
    moments = (
        ("DATE", codes.STUDY_DATE, read_date(header, "StudyDate")),
        ("TIME", codes.STUDY_TIME, read_time(header, "StudyTime")),
        ("DATE", codes.CONTENT_DATE, read_date(header, "ContentDate")),
        ("TIME", codes.CONTENT_TIME, read_time(header, "ContentTime")),
    )
    spacings = zip(
        (codes.HORIZONTAL_SPACING, codes.VERTICAL_SPACING), (source.spacing_mm or ())[::-1], strict=False
    )
    descriptors = [
        *(content.code(context, name, value) for name, value in coded if value),
        *(content.text(context, name, direction) for name, direction in directions),
        *(content.string(context, kind, name, value) for kind, name, value in moments if value),
        *(content.number(context, name, spacing, codes.MILLIMETER) for name, spacing in spacings),
    ]
    return content.instance("CONTAINS", "IMAGE", source.reference, children=descriptors)


def _findings_summary(report: Report) -> Item:
    """TID 4001. The template has no other place for free text than the overall impression."""
    impressions = [
        _impression(report, source, cluster, content.by_reference("SELECTED FROM", (*_LIBRARY, position)))
        for position, source in enumerate(report.subjects, 1)
        for cluster in ranked(source.findings)
    ]
    if report.outcome in ("failed", "not_analysed"):
        summary = codes.NONE_SUCCEEDED
    elif report.outcome == "partly_failed":
        summary = codes.SOME_WITH_FINDINGS if impressions else codes.SOME_WITHOUT_FINDINGS
    else:
        summary = codes.ALL_WITH_FINDINGS if impressions else codes.ALL_WITHOUT_FINDINGS
    overall = [
        content.text("HAS PROPERTIES", codes.IMPRESSION_DESCRIPTION, "\n".join(_description(report))),
        *algorithm("HAS PROPERTIES", report, [report.software, *report.hashes]),
    ]
    return content.code("CONTAINS", codes.FINDINGS_SUMMARY, summary, overall + impressions)


def _description(report: Report) -> Iterator[str]:
    yield NOTICE
    weak_only = report.outcome != report.analysis.outcome and any(s.findings.clusters for s in report.sources)
    yield "Weak marks only." if weak_only else f"{OUTCOMES[report.outcome]}."
    yield from report.verdicts
    for source in report.sources:
        yield from (f"{source.label}: {g.sentence}" for g in source.gradings)
        yield from (f"{source.label}: {m.code.meaning}: {quantity(m)}" for m in source.findings.measurements)
    yield from (*report.notes, *report.operating_point, *report.history)


def _impression(report: Report, source: Source, cluster: Cluster, on: Item) -> Item:
    """TID 4003, with the cluster as its one finding (TID 4006)."""
    intent = _rendering_intent(operating_point(cluster))
    outline = (
        cluster.outline
        if cluster.outline[0] == cluster.outline[-1]
        else (*cluster.outline, cluster.outline[0])
    )
    parts = [
        intent,
        *algorithm("HAS PROPERTIES", report, [_REVIEWS[cluster.review]] if cluster.review else []),
        content.number("HAS PROPERTIES", codes.CERTAINTY_OF_FINDING, cluster.certainty, codes.PERCENT),
        content.coordinates(
            "HAS PROPERTIES", codes.CENTER, "POINT", on_image([cluster.center], source.shape), on
        ),
        content.coordinates("HAS PROPERTIES", codes.OUTLINE, "POLYLINE", on_image(outline, source.shape), on),
    ]
    if cluster.calcifications:
        number = len(cluster.calcifications)
        parts.append(content.number("HAS PROPERTIES", codes.NUMBER_OF_CALCIFICATIONS, number, codes.NO_UNITS))
    shared, spacing = [intent, *algorithm("HAS PROPERTIES", report)], source.spacing_mm
    for calcification in cluster.calcifications:
        geometry = _calcification(calcification, source.shape, spacing, on)
        kind = codes.INDIVIDUAL_CALCIFICATION
        parts.append(content.code("INFERRED FROM", codes.SINGLE_IMAGE_FINDING, kind, shared + geometry))
    finding = content.code("CONTAINS", codes.SINGLE_IMAGE_FINDING, codes.CALCIFICATION_CLUSTER, parts)
    return content.container("INFERRED FROM", codes.INDIVIDUAL_IMPRESSION, [_rendering_intent(0), finding])


def _calcification(
    calcification: Calcification, shape: tuple[int, int], spacing: tuple[float, float] | None, on: Item
) -> list[Item]:
    x, y = center = on_image([calcification.center], shape)
    items = [content.coordinates("HAS PROPERTIES", codes.CENTER, "POINT", center, on)]
    if spacing:
        radius = calcification.diameter_mm / 2 / spacing[1]
        rim = x + radius if x + radius <= shape[1] else x - radius
        circle = on_image([(x, y), (rim, y)], shape)
        items.append(content.coordinates("HAS PROPERTIES", codes.OUTLINE, "CIRCLE", circle, on))
    return items


def _rendering_intent(point: int) -> Item:
    if point == 0:
        return content.code("HAS CONCEPT MOD", codes.RENDERING_INTENT, codes.PRESENTATION_REQUIRED)
    threshold = content.number("HAS PROPERTIES", codes.OPERATING_POINT, point, codes.FROM_ONE)
    return content.code("HAS CONCEPT MOD", codes.RENDERING_INTENT, codes.PRESENTATION_OPTIONAL, [threshold])


def _detections_summary(report: Report) -> Item:
    """TID 4015."""
    statuses = dict(enumerate((source.result.status for source in report.subjects), 1))
    succeeded = [position for position, status in statuses.items() if status == "ok"]
    failed = [position for position, status in statuses.items() if status in ("refused", "failed")]
    if succeeded:
        summary = codes.PARTIALLY_SUCCEEDED if failed else codes.SUCCEEDED
    else:
        summary = codes.FAILED if failed else codes.NOT_ATTEMPTED
    kinds = (codes.CALCIFICATION_CLUSTER, codes.INDIVIDUAL_CALCIFICATION)
    groups = [
        content.container("INFERRED FROM", name, [_detection(report, kind, positions) for kind in kinds])
        for name, positions in ((codes.SUCCESSFUL_DETECTIONS, succeeded), (codes.FAILED_DETECTIONS, failed))
        if positions
    ]
    return content.code("CONTAINS", codes.SUMMARY_OF_DETECTIONS, summary, groups)


def _detection(report: Report, kind: Concept, positions: Sequence[int]) -> Item:
    """TID 4017, with the operating points of TID 4023."""
    used = [operating_point(cluster) for source in report.sources for cluster in source.findings.clusters]
    maximum = max([len(report.info.operating_points), *used])
    parts = [
        *algorithm("HAS PROPERTIES", report),
        *(content.by_reference("HAS PROPERTIES", (*_LIBRARY, position)) for position in positions),
    ]
    if maximum:
        recommended = report.info.recommended_operating_point
        parts += [
            content.number("HAS PROPERTIES", codes.MAXIMUM_OPERATING_POINT, maximum, codes.ARBITRARY_UNIT),
            content.number("HAS PROPERTIES", codes.RECOMMENDED_OPERATING_POINT, recommended, codes.FROM_ZERO),
        ]
    return content.code("CONTAINS", codes.DETECTION_PERFORMED, kind, parts)
