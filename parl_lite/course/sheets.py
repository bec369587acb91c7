"""CSV files that go to a spreadsheet, and come back as it saved them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from parl_lite.support.files import FORMULA, as_text, open_text, write_atomically

LIMIT_MB, HEADER_WITHIN = 20, 20

TOTALS = re.compile(r"(?i)(grand |class |sub)?(totals?|sum|average|mean|median|count)( \w+)?:?")

Row = dict[str, str]  # by heading in lower case


class Sheet(NamedTuple):
    headings: Row  # as they were written
    rows: list[tuple[int, Row]]  # each with its line number


def write_sheet(path: Path, rows: Iterable[Sequence[object]], for_excel: bool = False) -> None:
    """Text that would be a formula gets an apostrophe. Excel needs a mark at the start to read accents."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig" if for_excel else "utf-8"))


def read_sheet(path: Path, is_header: Callable[[Collection[str]], bool], wanted: str) -> Sheet:
    text = open_text(path, LIMIT_MB).read()
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        try:
            rows = [(reader.line_num, [_text(x) for x in row]) for row in reader]
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from error
        for place, (_, header) in enumerate(rows[:HEADER_WITHIN]):
            names = [" ".join(x.casefold().split()) for x in header]
            if is_header(names):
                below = [(line, _row(path, line, names, x)) for line, x in rows[place + 1 :] if any(x)]
                return Sheet(dict(zip(names, header, strict=True)), below)
    raise ValueError(f"{path} needs a header row with {wanted}")


def number(text: str) -> float | None:
    """With a decimal point or comma, and perhaps a sign or an exponent."""
    text = text.replace(",", ".").replace("−", "-").replace("–", "-")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", text) else None


def _row(path: Path, line: int, names: list[str], cells: list[str]) -> Row:
    if any(cells[len(names) :]):
        raise ValueError(f"{path}, line {line} has more cells than headings; put quotes round a comma")
    row: Row = {}
    for place, (name, cell) in enumerate(zip(names, cells + [""] * len(names), strict=False), 1):
        if name or cell:
            row[name if name and name not in row else f"column {place}"] = cell
    return row


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{round(value, 4):g}"
    return as_text(value)


def _text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell
