"""Reads a CSV file as people and spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are text
SYSTEM_COLUMNS = ["tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"]
MAX_NAME_BYTES = 56  # Postgres keeps 63, and a repeated name gains a suffix
csv.field_size_limit(2**30)  # Postgres's limit for a value


class SpreadsheetError(Exception):
    """Says what is wrong with the file, and how to mend it."""


@dataclass
class Spreadsheet:
    columns: list[str]
    rows: list[list[str]]
    header_line: int


def read(path: Path) -> Spreadsheet:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SpreadsheetError(f'line {line} is not UTF-8; save it as "CSV UTF-8"') from error
    except OSError as error:
        raise SpreadsheetError(error.strerror) from error
    if "\0" in text:
        raise SpreadsheetError('it has NUL characters; save it as "CSV UTF-8"')

    records = _records(text, _delimiter(text), strict=True)
    if len(records) < 2:
        raise SpreadsheetError("it needs a line of column names and at least one row")
    header_line = _header_line(records)
    header = records[header_line]
    rows = []
    for line, cells in records.items():
        if line <= header_line or cells == header:
            continue
        if any(cells[len(header) :]):
            raise SpreadsheetError(
                f"line {line} has {len(cells)} values, but line {header_line} names"
                f" {len(header)} columns; put quotes around a value that contains the separator"
            )
        rows.append(cells + [""] * (len(header) - len(cells)))

    used = [i for i, name in enumerate(header) if name or any(row[i] for row in rows)]
    names = _column_names([header[i] for i in used])
    return Spreadsheet(names, [[row[i] for i in used] for row in rows], header_line)


def _records(text: str, delimiter: str, strict: bool) -> dict[int, list[str]]:
    """The records that hold anything, by the line on which they start."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    records, line = {}, 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                records[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise SpreadsheetError(
            f"line {line} has a stray quote ({error}); double each quote inside a quoted value"
        ) from error
    return records


def _delimiter(text: str) -> str:
    """The one that cuts the most records into the same number of values.

    csv.Sniffer counts characters line by line, which prose full of commas misleads.
    """

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = [len(cells) for cells in _records(text, delimiter, strict=False).values()]
        cut = Counter(width for width in widths if width > 1)
        if not cut or (widths[0] == 1 and 2 * cut.total() <= len(widths)):
            return 0, 0
        return max((count, width) for width, count in cut.items())

    return max(NO_DELIMITER + DELIMITERS, key=regularity)


def _header_line(records: dict[int, list[str]]) -> int:
    """Passes over titles and notes, which fill at most half as many cells as a usual row."""
    filled = {line: sum(map(bool, cells)) for line, cells in records.items()}
    usual = sorted(filled.values())[len(filled) // 2]
    return next(line for line, count in filled.items() if 2 * count > usual)


def _column_names(header: list[str]) -> list[str]:
    """Distinct names that are easy to type in SQL."""
    names: list[str] = []
    for number, title in enumerate(header, start=1):
        name = "_".join(re.findall(r"\w+", title.lower())) or f"column_{number}"
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        while name in names + SYSTEM_COLUMNS:
            name += f"_{number}"
        names.append(name)
    return names
