import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadnode.sdk import InputError
from cadnode_cosmesis.inference.measures import measure
from cadnode_cosmesis.outlines import parse_tracing, read_records, tracing_line
from support.torsos import chest, tracing

RECORDS = [tracing("a"), tracing("b", 80)]
LINES = [json.dumps(record) for record in RECORDS]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n  \r\n",
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "\n\ufeff".join(LINES),
    ],
    ids=["clean", "windows", "array", "indented", "joined"],
)
def test_reads_the_ways_in_which_json_is_saved(tmp_path, text):
    (tmp_path / "o").write_bytes(text.encode())
    assert [record for _, record in read_records(tmp_path / "o")] == RECORDS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{LINES[0]}\n\n{LINES[1][:50]}".encode(), "line 3, column .* is not JSON"),
        (LINES[0].encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=["cut", "utf-16", "deep"],
)
def test_an_unreadable_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "o").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(read_records(tmp_path / "o"))


@pytest.mark.parametrize(
    "change",
    [
        lambda record: {key.replace("_", " ").title(): value for key, value in record.items()},
        lambda record: record | {"left_breast": record["left_breast"][::-1]},
        lambda record: record | {"left_breast": record["left_breast"] + record["left_breast"][:1]},
        lambda record: record | {"mm_per_pixel": "1.0", "comment": "traced twice"},
        lambda record: record | {"right_nipple": [[96, 125], [91, 135], [101, 130]]},
    ],
    ids=["titles", "reversed", "closed", "text", "ring"],
)
def test_other_ways_to_trace_give_the_same_measures(change):
    clean, changed = (parse_tracing("x", record) for record in (RECORDS[1], change(RECORDS[1])))
    assert measure(changed.outline(), changed.mm_per_pixel) == pytest.approx(measure(clean.outline(), 1))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"left_breast": [[1, 2], [3, 4]]}, "left_breast: .*at least 3"),
        ({"left_breast": [[1, 2]] * 20_001}, "left_breast: .*at most 20000"),
        ({"left_breast": [[290, 80], [200, 80], [161, 80]]}, "left breast encloses next to nothing"),
        ({"right_nipple": [1, float("nan")]}, "right_nipple.*finite"),
        ({"sternal_notch": [160, 400]}, "notch is not above"),
        ({"sternal_notch": None}, "sternal_notch"),
        ({"mm_per_pixel": 0}, "mm_per_pixel: .*greater than 0"),
    ],
)
def test_a_tracing_that_cannot_be_measured_names_the_cause(fields, cause):
    with pytest.raises(InputError, match=f"line 7: .*{cause}"):
        parse_tracing("line 7", tracing(**fields))


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=6
)


@given(st.sampled_from(sorted(tracing())), JSON)
def test_any_value_gives_finite_measures_or_a_message(key, value):
    try:
        parsed = parse_tracing("here", tracing(**{key: value}))
    except InputError as error:
        assert str(error).startswith("here: ")
    else:
        json.dumps(measure(parsed.outline(), parsed.mm_per_pixel), allow_nan=False)


def test_landmarks_survive_the_file_and_point_nipples_are_no_landmarks():
    anatomy = chest(left_nipple=None)
    read = parse_tracing("x", json.loads(tracing_line("a", anatomy))).anatomy()
    assert read.left_nipple is None
    assert read.right_breast == pytest.approx(anatomy.right_breast, abs=0.01)
    assert read.left_areola == pytest.approx(anatomy.left_areola, abs=0.01)
    assert parse_tracing("x", tracing()).anatomy() is None
