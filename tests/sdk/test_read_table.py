"""CSV tables as people save them."""

import pytest

from cadnode.sdk import InputError, read_table

CLEAN = "image,spacing_mm\na.png,0.05\nb.png,0.2\n"


def read(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return [
        (row["image"], row.number("spacing_mm"))
        for row in read_table(folder / "t.csv", ["image", "spacing_mm"])
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(",", ".").replace("0.", "0,"),
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        "Images of the trial, 2024\n,\n" + CLEAN.replace("\n", ",\n\n"),
        ' Image , Spacing mm,note\n"a.png", 5e-2,"x, y"\n b.png ,.2\n',
        "image,spacing_mm\na.png,0.05\nimage,spacing_mm\nb.png,0.2",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == [("a.png", 0.05), ("b.png", 0.2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image;spacing_mm\na.png;1,234\n", "line 2: spacing_mm '1,234' could mean 1234 or 1.234"),
        ("image,spacing_mm\na.png,0,05\n", "line 2 has more cells than the header"),
        ("image,spacing_mm\na.png,nan\n", "is not a number"),
        ("image,spacing\na.png,1\n", "no column named spacing_mm"),
        ("image,spacing_mm,Image\na.png,1,b.png\n", "more than one column named image"),
    ],
)
def test_an_unclear_table_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
