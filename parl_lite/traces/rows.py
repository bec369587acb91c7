"""The rows of a CSV or JSON Lines trace, as text, each with its line number."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, TextIO

FIELDS = ("episode", "stage", "agent", "steps")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines
JSON_ROW = re.compile(r'\{|"\s*:')  # loose, so that a broken first row is refused, not taken for a title

Row = tuple[int, Sequence[str]]


def read_rows(file: TextIO) -> tuple[Iterator[Row], str | None]:
    """The rows, and the delimiter if they are CSV. The content decides which it is, not the file's name."""
    head = list(islice(file, HEADER_WITHIN))
    file.seek(0)
    start = "".join(head).lstrip()
    if not start:
        raise ValueError("the file is empty")
    if re.match(r"\[\s*\{", start):
        raise ValueError("this is one JSON array; write JSON Lines, with one object on each line")
    try:
        header_line, delimiter, names = _find_header(head)
    except ValueError:
        above = next((i for i, line in enumerate(head) if JSON_ROW.search(line)), None)
        if above is None:
            raise
        return _json_rows(islice(file, above, None), above), None
    return _csv_rows(islice(file, header_line, None), header_line, delimiter, names), delimiter


def _name(text: str) -> str:
    return text.strip().lstrip("\ufeff").casefold()


def _find_header(head: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names all four fields, under any title or notes."""
    closest: set[str] = set()
    for number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            cells = next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            )
            names = [_name(cell) for cell in cells]
            closest = max(closest, set(FIELDS).intersection(names), key=len)
            if len(closest) == len(FIELDS):
                for field in FIELDS:
                    if names.count(field) > 1:
                        raise ValueError(f"line {number}: two columns are named {field}")
                return number, delimiter, names
    missing = ", ".join(field for field in FIELDS if field not in closest)
    raise ValueError(f"no header in the first {HEADER_WITHIN} lines has all four columns; missing: {missing}")


def _csv_rows(lines: Iterable[str], above: int, delimiter: str, names: list[str]) -> Iterator[Row]:
    pick, width, count = itemgetter(*map(names.index, FIELDS)), len(names), names.index("steps")
    padding = re.compile(rf'(?<=") +(?={re.escape(delimiter)}|$)')  # after a closing quote
    lines = (padding.sub("", text) if '" ' in text else text for text in lines)
    # strict: a quote that never closes would otherwise swallow the rest of the file without a word
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            if len(cells) == width and cells[count][:1].isdigit():  # nearly every row
                yield line, pick(cells)
            elif "".join(cells).strip():
                if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                    advice = f"quote any value that contains {delimiter!r}"
                    raise ValueError(f"line {line}: {len(cells)} values under {width} columns; {advice}")
                row = pick(cells if len(cells) >= width else cells + [""] * width)
                if row[3].strip().casefold() != "steps" or tuple(map(_name, row)) != FIELDS:  # a header again
                    yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: not valid CSV ({error}); look for a stray quotation mark") from error


def _json_rows(lines: Iterable[str], above: int) -> Iterator[Row]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode  # numbers as written
    pick = itemgetter(*FIELDS)
    for line, text in enumerate(lines, above + 1):
        if text.isspace():
            continue
        try:
            record = decode(text.lstrip("\ufeff"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {line}: not valid JSON; each line must hold one whole object") from error
        if not isinstance(record, dict):
            raise ValueError(f"line {line}: each line must hold one JSON object")
        try:
            row = pick(record)
        except KeyError:
            row = tuple(map({_name(key): value for key, value in record.items()}.get, FIELDS))
        if not type(row[0]) is type(row[1]) is type(row[2]) is type(row[3]) is str:
            row = [_json_text(line, field, value) for field, value in zip(FIELDS, row, strict=True)]
        yield line, row


def _json_text(line: int, field: str, value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"line {line}: {field} must be a number or text, not {json.dumps(value)[:40]}")
    return value or ""
