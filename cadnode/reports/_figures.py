"""The pictures of a summary page: the images as they are hung, and a close look at each cluster."""

from collections.abc import Sequence

import numpy as np

from cadnode.imaging.display import displayed
from cadnode.reports._drawing import Picture, resized, with_marks
from cadnode.reports._marks import Mark
from cadnode.reports._page import FAINT, INK, RED, RULE, Column, Page
from cadnode.reports._report import Source, count
from cadnode.sdk import DamagedImage, Refusal

_GAP = 12
_TALLEST = 860
_CLOSE_UPS_IN_A_ROW = 4
_MOST_CLOSE_UPS = 8
_SMALLEST_FIELD_MM = 20


def hanging_order(source: Source) -> tuple[bool, str, bool]:
    """Each view's right and left side by side, as radiologists hang them."""
    view = (source.image.view if source.image else None) or ""
    return view not in ("CC", "MLO"), view, source.laterality != "R"


def set_figures(column: Column, sources: Sequence[Source]) -> None:
    """The images in a row, all of one height, and the close-ups under them."""
    aspects = [_aspect(source) for source in sources]
    gaps = _GAP * (len(sources) - 1)
    height = max(1, min(_TALLEST, int((column.width - gaps) / sum(aspects))))
    x = column.x + int(column.width - gaps - height * sum(aspects)) // 2
    side = (column.width - _GAP * (_CLOSE_UPS_IN_A_ROW - 1)) // _CLOSE_UPS_IN_A_ROW
    close_ups: list[tuple[Source, Mark, Picture, float | None]] = []
    for source, aspect in zip(sources, aspects, strict=True):
        width = max(1, int(height * aspect))
        clusters = [mark for mark in source.marks if mark.cluster][: _MOST_CLOSE_UPS - len(close_ups)]
        picture = _pixels(source, max(source.shape) if clusters else max(width, height))
        column.page.text(x + width / 2, column.y, source.label, INK, bold=True, anchor="ma")
        if picture is None:
            words = "No picture" if source.result.status == "ok" else source.result.status.capitalize()
            column.page.box(x, column.y + 38, width, height, RULE)
            column.page.text(x + width / 2, column.y + 38 + height / 2, words, RED, bold=True, anchor="mm")
        else:
            overview = with_marks(
                resized(picture, width, height), source.marks, source.shape[::-1], captions=20
            )
            column.page.picture(x, column.y + 38, overview)
            _set_sides(column.page, source, x, column.y + 38, width)
            close_ups += [(source, mark, *_close_up(picture, source, mark, side)) for mark in clusters]
        x += width + _GAP
    column.y += 38 + height + 26
    if close_ups:
        _set_close_ups(column, close_ups, side)
        if more := sum(bool(mark.cluster) for source in sources for mark in source.marks) - len(close_ups):
            column.paragraph(f"{count(more, 'more cluster')} marked above.", FAINT, 21)


def _set_sides(page: Page, source: Source, x: int, y: int, width: int) -> None:
    """The patient's R and L in the top corners, as the marks of the two sides lie."""
    across = {side: [u for m in source.marks if m.laterality == side for u, _ in m.points] for side in "RL"}
    if all(across.values()):
        letters = sorted(across, key=lambda side: float(np.mean(across[side])))
        for left, letter in zip((x, x + width - 44), letters, strict=True):
            page.box(left, y, 44, 44, (0, 0, 0))
            page.text(left + 22, y + 22, letter, INK, bold=True, anchor="mm")


def _aspect(source: Source) -> float:
    if source.result.status != "ok" or not all(source.shape):
        return 0.7
    (rows, columns), (high, wide) = source.shape, source.spacing_mm or (1, 1)
    return columns * wide / (rows * high)


def _pixels(source: Source, longest: int) -> Picture | None:
    """Pixels that failed may crash a decoder. And a plugin that reads only headers succeeds on any."""
    if source.image is None or source.result.status != "ok":
        return None
    try:
        return displayed(source.image, longest)
    except (DamagedImage, Refusal):
        return None


def _close_up(picture: Picture, source: Source, mark: Mark, side: int) -> tuple[Picture, float | None]:
    """A square around the mark, its contrast stretched, and its width in mm."""
    points, size = np.array(mark.points), np.array(source.shape[::-1])
    spacing = np.array((source.spacing_mm or (1, 1))[::-1])
    field = max(1.5 * float((np.ptp(points, axis=0) * spacing).max()), _SMALLEST_FIELD_MM)
    field = min(field, float((size * spacing).min()))
    extent = np.clip(np.round(field / spacing), 1, size).astype(int)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    x, y = np.clip(np.round(middle - extent / 2), 0, size - extent).astype(int)
    crop = picture[y : y + extent[1], x : x + extent[0]].astype(np.float32)
    low, high = np.percentile(crop, (0.5, 100))
    stretched = np.clip((crop - low) * (235 / max(high - low, 48)) + 10, 0, 255).astype(np.uint8)
    square = with_marks(resized(stretched, side, side), [mark], (extent[0], extent[1]), (x, y))
    return square, field if source.spacing_mm else None


def _set_close_ups(
    column: Column, close_ups: Sequence[tuple[Source, Mark, Picture, float | None]], side: int
) -> None:
    column.heading("Clusters, enlarged and with more contrast")
    page = column.page
    for position, (source, mark, picture, field_mm) in enumerate(close_ups):
        row, place = divmod(position, _CLOSE_UPS_IN_A_ROW)
        x, y = column.x + place * (side + _GAP), column.y + row * (side + 80)
        page.picture(x, y, picture)
        if field_mm and field_mm > 2:
            length = next((mm for mm in (50, 20, 10, 5, 2) if mm <= field_mm / 3), 1)
            bar = side * length / field_mm
            page.box(x, y + side - 30, bar + 100, 30, (0, 0, 0))
            page.box(x + 10, y + side - 17, bar, 4, INK)
            page.text(x + bar + 20, y + side - 15, f"{length} mm", INK, 18, anchor="lm")
        page.text(x, y + side + 8, f"{source.label}  {mark.caption}", mark.color, 22, bold=True)
        if mark.cluster and mark.cluster.calcifications:
            page.text(x, y + side + 38, count(len(mark.cluster.calcifications), "calcification"), FAINT, 20)
    column.y += -(-len(close_ups) // _CLOSE_UPS_IN_A_ROW) * (side + 80)
