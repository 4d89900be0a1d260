import json

import PIL.Image
import pytest

from cadnode.sdk import InputError
from cadnode_cosmesis.training.photographs import pixels
from cadnode_cosmesis.training.sets import read_set
from support.torsos import flat_skin, tracing


@pytest.fixture
def with_table(tmp_path):
    (tmp_path / "images").mkdir()
    PIL.Image.fromarray(flat_skin()).save(tmp_path / "images/a.PNG")
    (tmp_path / "outlines.jsonl").write_text(json.dumps(tracing("a", 80)))

    def read(text):
        (tmp_path / "grades.csv").write_text(text, encoding="utf-8")
        return read_set(tmp_path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,patient,global,color,scar,treated_side\na,p1,2,0,,left",
        "\ufeffMay\n\nID;Patient ID;Global;Skin colour;Scar;Treated side\r\nA; P1 ;2,0;0;n/a;L\r\n;;;;;",
        "id,patient,global,color,treated_side\nａ,ｐ１,2E+00,０,left",
        "id\tcase\tpanel_grade\tcolour\ttreated_side\tremark\na.png\tp1\tGood\t0.0\tLeft\tretaken",
        "id,patient,global,color,treated_side\na,p1,2 (good),No or minimal difference,left",
    ],
)
def test_tables_as_people_save_them(with_table, text):
    data = with_table(text)
    (case,) = data.cases
    assert (case.patient, case.grades, case.treated_side) == ("p1", {"global": 2, "color": 0}, "left")
    assert case.image.name == "a.PNG"
    assert case.measures["pBAD"] == pytest.approx(2 / 9, rel=1e-3)
    assert not data.synthetic


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,patient,global\na,p,0", "line 2: global '0' is not a whole grade from 1 to 4"),
        ("id,patient,scar\na,p,1.5", "scar '1.5' is not a whole grade from 0 to 3"),
        ("id,patient,global\na,p,1 good", "is not a whole grade"),
        ("id,patient,scar\na,p,none", "could mean no difference or no grade"),
        ("id,global\na,1", "names no patient"),
        ("id,patient\na,p\nA,q", "line 3: id 'A' is listed twice"),
        ("id,patient\na,p\na.png,q", "line 3: id 'a.png' is listed twice"),
        ("id,patient\n../images/a,p", "has no photograph"),
        ("id,patient,treated_side\na,p,both", "no untreated breast"),
        ("id,patient", "no rows"),
    ],
)
def test_a_wrong_table_names_the_cause(with_table, text, cause):
    with pytest.raises(InputError, match=cause):
        with_table(text)


def test_a_photograph_shrunk_after_tracing_or_damaged_is_named(with_table):
    (case,) = with_table("id,patient\na,p").cases
    PIL.Image.fromarray(flat_skin()[::2, ::2]).save(case.image)
    with pytest.raises(InputError, match="resized or turned"):
        pixels(case)
    case.image.write_bytes(case.image.read_bytes()[:100])
    with pytest.raises(InputError, match=r"a\.PNG cannot be used"):
        pixels(case)
