"""The exported log is complete, can be checked without cadnode, and runs nothing in a spreadsheet."""

import csv
import hashlib
import io
import json
from uuid import uuid4

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cadnode.store.audit_export import export_log
from support.audit import fill, site_in


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_in(tmp_path_factory.mktemp("site")) as site:
        yield site


def test_json_lines_carry_the_whole_chain_and_end_with_their_own_export(tmp_path):
    with site_in(tmp_path) as site:
        fill(site, 999)
        site.record("test.done", reason="=Größe\n“größer”")
        lines = export_log(site, "jsonl", "user:auditor", reason="inspection")
        fill(site, 1)
        rows, previous = [json.loads(line) for line in lines], "0" * 64
    for row in rows:
        *fields, own = row.values()
        assert (fields[-1], own) == (
            previous,
            hashlib.sha256(json.dumps(fields, separators=(",", ":")).encode()).hexdigest(),
        )
        previous = own
    last = rows[-1]
    assert (last["seq"], last["action"], last["actor"]) == (1001, "audit.exported", "user:auditor")


@given(reason=st.text("=+-@＝;,\"' \t\r\naé1", min_size=1, max_size=8))
@example(reason='=HYPERLINK("x")')
@example(reason="a;=1+1")
def test_no_cell_is_a_formula_whatever_the_separator(site, reason):
    study = uuid4().int
    site.record("test.done", actor="@SUM(1)", reason=reason, study_uid=f"1.{study}")
    text = "".join(export_log(site, "csv", "shell:test", study_uid=f"1.{study}"))
    for separator in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) for cell in row
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]
    entry, _ = csv.DictReader(io.StringIO(text, newline=""))
    assert entry["reason"].replace("'", "") == reason.replace("'", "")
