import io
import subprocess

import numpy as np
import PIL.Image
import pytest
from PIL import ImageCms
from pydicom import Dataset, uid

from cadnode.imaging.display import displayed
from cadnode.sdk import Findings
from support.images import breast, mammogram, photograph
from support.results import DETECTOR, GRADER, case, clusters, graded
from support.tools import need
from support.validators import assert_valid


def objects(ds, sequence):
    return [item for annotation in ds.GraphicAnnotationSequence for item in annotation.get(sequence, [])]


def words(ds):
    return " ".join(" ".join(i.UnformattedTextValue for i in objects(ds, "TextObjectSequence")).split())


def voi_table():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 12])
    table.add_new("LUTData", "OW", (4095 * np.linspace(0, 1, 4096) ** 2).astype("<u2").tobytes())
    return [table]


def test_it_holds_the_recommended_marks_and_the_notes(tmp_path):
    (ds,) = case(tmp_path, DETECTOR, (mammogram(), clusters())).read(tmp_path, "gsps")
    (graphic,) = objects(ds, "GraphicObjectSequence")
    outline = clusters().clusters[0].outline
    assert graphic.GraphicData == pytest.approx(np.ravel([*outline, outline[0]]))
    assert words(ds) == "1: 88% Calcifications: research use only 1 calcification cluster marked Lossy."


def test_a_clear_image_and_a_failed_one_look_different(tmp_path):
    outcomes = [(Findings(),), ("failed", "Cut short."), ("skipped", "Spot view.")]
    made = case(tmp_path, DETECTOR, *((mammogram(), *outcome) for outcome in outcomes))
    clear, failed = made.read(tmp_path, "gsps")
    assert words(clear).endswith("Nothing found")
    assert words(failed).endswith("Failed: Cut short.")


@pytest.mark.parametrize(
    "attributes",
    [
        {"WindowCenter": ["1800", "900"], "WindowWidth": ["1200", "500"]},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"RescaleSlope": "2", "RescaleIntercept": "100", "WindowCenter": "3500", "WindowWidth": "3000"},
        {"WindowCenter": None, "WindowWidth": None, "VOILUTSequence": voi_table()},
    ],
    ids=["windows", "inverted", "rescaled", "table"],
)
def test_dcmtk_shows_the_image_through_it_as_without_it(tmp_path, attributes):
    made = case(tmp_path, DETECTOR, (mammogram(breast(), **attributes), clusters()))
    (state,) = made.write(tmp_path, ["gsps"])
    assert_valid([state.path], images=made.images)

    subprocess.run([need("dcmp2pgm"), "-p", state.path, made.images[0], tmp_path / "shown.pgm"], check=True)
    shown = np.array(PIL.Image.open(tmp_path / "shown.pgm"), int)
    assert np.abs(shown - displayed(made.study.images[0])).max() <= 2


def test_a_photograph_gets_a_color_state_with_a_profile(tmp_path):
    (ds,) = case(tmp_path, GRADER, (photograph(), graded())).read(tmp_path, "gsps")
    assert ds.SOPClassUID == uid.ColorSoftcopyPresentationStateStorage
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(ds.ICCProfile))
    assert [g.GraphicType for g in objects(ds, "GraphicObjectSequence")] == ["POLYLINE"] * 3 + ["POINT"]
    assert "Scar score: Fair (grade 2, uncalibrated)" in words(ds)
