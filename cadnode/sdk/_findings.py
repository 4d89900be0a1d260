"""What a plugin returns. Points are [x, y] in pixels; (0, 0) is the first pixel's top left corner."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Point = tuple[float, float]


class Value(BaseModel):
    """Immutable, finite and checked when built."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Code(Value):
    """A DICOM coded concept. A private scheme starts with 99."""

    value: str = Field(min_length=1, max_length=16)
    scheme: str = Field(min_length=1, max_length=16)
    meaning: str = Field(min_length=1, max_length=64)


class Calcification(Value):
    center: Point
    diameter_mm: float = Field(gt=0)


class Evidence(Value):
    """A feature, and how far it moved a finding's score."""

    feature: str
    weight: float


class Cluster(Value):
    """A calcification cluster."""

    center: Point
    outline: tuple[Point, ...] = Field(min_length=3)
    """A polygon; the last point joins the first."""
    certainty: float = Field(ge=0, le=100)
    operating_point: int = Field(ge=0)
    """The lowest operating point at which a viewer shows it: 1 is the strictest, 0 means always."""
    calcifications: tuple[Calcification, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    review: Literal["accepted", "added"] | None = None
    """What a reader did with it. A rejected cluster is absent from the corrected findings."""


class Region(Value):
    """An anatomical part or landmark, which a reader may drag."""

    name: str
    """Unique in the image, such as left_breast."""
    code: Code
    points: tuple[Point, ...] = Field(min_length=1)
    """One point is a landmark; three or more bound a segment."""
    laterality: Literal["L", "R"] | None = None
    closed: bool = True
    """An open contour is drawn open, and closed by a chord for its segment."""


class Measurement(Value):
    name: str
    code: Code
    value: float
    unit: Code = Code(value="1", scheme="UCUM", meaning="no units")


class Scale(Value):
    """An ordinal scale on which both the plugin and a reader grade an image."""

    name: str
    code: Code
    grades: dict[int, str] = Field(min_length=2)
    """Each grade with its meaning, from best to worst."""


class Score(Value):
    scale: str
    """The name of one of the plugin's scales."""
    grade: int
    probabilities: tuple[float, ...]
    """One for each grade of the scale, in its order."""
    calibrated: bool
    """Whether it was fitted to physicians' grades of real patients."""
    basis: str = ""
    """What the score rests on, as a sentence for the report."""
    reported: bool = True
    """Whether it goes into DICOM results."""


class Findings(Value):
    """All that a plugin found in one image. With nothing in it, it means "nothing found"."""

    clusters: tuple[Cluster, ...] = ()
    regions: tuple[Region, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    scores: tuple[Score, ...] = ()
    notes: tuple[str, ...] = ()
    """Caveats for the physician, which every report repeats."""
    result: dict[str, JsonValue] = {}
    """The image's `result` in the JSON that `cadnode analyze` writes."""
