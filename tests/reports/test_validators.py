"""The checks that other tests rely on do catch what they are meant to."""

import pytest

from support.images import mammogram
from support.results import DETECTOR, case, clusters
from support.trees import find
from support.validators import assert_valid


def off_image(ds):
    find(ds, "111010")[0].GraphicData = [97, 50]


def above_maximum(ds):
    find(ds, "111071")[0].MeasuredValueSequence[0].NumericValue = 4


def split_finding(ds):
    find(ds, "111041")[0].ContentSequence[0].ReferencedContentItemIdentifier = [1, 2, 2]


def dangling(ds):
    find(ds, "111041")[0].ContentSequence[0].ReferencedContentItemIdentifier = [1, 2, 9]


def denied(ds):
    find(ds, "111017")[0].ConceptCodeSequence[0].CodeValue = "111241"


def incomplete(ds):
    del ds.CompletionFlag


def no_plane(ds):
    del ds.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence


def other_patient(ds):
    ds.PatientID = "OTHER"


@pytest.mark.parametrize(
    ("kind", "spoil", "complaint"),
    [
        ("sr", off_image, "off the image"),
        ("sr", above_maximum, "above the maximum"),
        ("sr", split_finding, "different images"),
        ("sr", dangling, "points at nothing"),
        ("sr", denied, "contradicts its findings"),
        ("sr", incomplete, "Error.*CompletionFlag"),
        ("seg", no_plane, "blanks OHIF"),
        ("gsps", other_patient, "its patient"),
    ],
)
def test_a_mistake_is_caught(tmp_path, kind, spoil, complaint):
    made = case(tmp_path, DETECTOR, (mammogram(), clusters()), (mammogram(), clusters()))
    ds = made.read(tmp_path, kind)[0]
    spoil(ds)
    ds.save_as(tmp_path / "spoilt.dcm")
    with pytest.raises(AssertionError, match=complaint):
        assert_valid([tmp_path / "spoilt.dcm"], images=made.images, pixelmed=False)
