"""CSV tables as people save them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_SEPARATORS = (",", ";", "\t", "|")


class InputError(Exception):
    """A file or option that a user gave is wrong. A command prints the message and exits with 2."""


@dataclass(frozen=True)
class Row:
    """A row's cells, trimmed, by column name in lower case with underscores."""

    cells: dict[str, str]
    where: str
    """The file and line, for messages."""

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty when the table lacks the column."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """The cell as a number, written with a decimal point or comma."""
        text = self[column].replace("−", "-")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(column, f"could mean {text.replace(',', '')} or {text.replace(',', '.')}")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(column, "is not a number")
        return value

    def error(self, column: str, problem: str) -> InputError:
        return InputError(f"{self.where}: {column} {self[column]!r} {problem}")


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows under the first line that names all of `columns`, with any common separator."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    missing = list(columns)
    for separator in _SEPARATORS:
        lines = _lines(path, text, separator)
        for position, (_, cells) in enumerate(lines):
            header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            absent = [column for column in columns if column not in header]
            if not absent:
                return _rows(path, header, lines[position + 1 :], cells)
            missing = min(missing, absent, key=len)
    raise InputError(f"{path} has no column named {', '.join(missing)}; it needs {', '.join(columns)}")


def _lines(path: Path, text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return [(number, cells) for number, cells in lines if any(cells)]


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]], titles: list[str]) -> list[Row]:
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path} has more than one column named {', '.join(twice)}")
    rows = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header: quote a cell that holds the separator")
        if cells != titles:  # joined files repeat the header
            rows.append(Row(dict(zip(header, cells, strict=False)), where))
    return rows
