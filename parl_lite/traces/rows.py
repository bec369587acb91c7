"""The rows of a CSV or JSON Lines trace, as text, each with its line number."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, TextIO

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines
JSON_ROW = re.compile(r'\{|"\s*:')  # loose, so that a broken first row is refused, not taken for a title
TOTALS = re.compile(
    r"(?i)\W*(grand |sub)?(total(s|e|t|en|aux)?|totaal|sum(me|a|ma)?|somme|gesamt\w*|"
    r"итого|[合总總][计計]|Σ)\W*"
)
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # numbers as written

Row = tuple[int, Sequence[str]]


class Table(NamedTuple):
    fields: list[str]  # in the order of each row's values
    rows: Iterator[Row]
    delimiter: str | None  # None for JSON Lines


def read_head(file: TextIO) -> list[str]:
    head = list(islice(file, HEADER_WITHIN))
    file.seek(0)
    return head


def read_rows(file: TextIO, needed: Mapping[str, str], optional: Mapping[str, str]) -> Table:
    """Each mapping gives the file's name for a field. The content decides between CSV and JSON Lines."""
    head = read_head(file)
    start = "".join(head).lstrip()
    if not start:
        raise ValueError("the file is empty")
    if re.match(r"\[\s*\{", start):
        raise ValueError("this is one JSON array; write JSON Lines, with one object on each line")
    columns = {**needed, **optional}
    try:
        header_line, delimiter, names = _find_header(head, list(needed.values()))
    except ValueError:
        above = _first_json(head)
        if above is None:
            raise
        return Table(list(columns), _json_rows(islice(file, above, None), above, [*columns.values()]), None)
    columns = {field: name for field, name in columns.items() if name in names}
    for name in columns.values():
        if names.count(name) > 1:
            raise ValueError(f"line {header_line}: two columns are named {name}")
    rows = _csv_rows(islice(file, header_line, None), header_line, delimiter, names, tuple(columns.values()))
    return Table(list(columns), rows, delimiter)


def possible_names(head: list[str]) -> Iterator[set[str]]:
    """The names in each line that could be a header, and then the keys of the first JSON row."""
    for _, _, names in _headers(head):
        yield set(names)
    above = _first_json(head)
    if above is not None:
        with suppress(ValueError):  # reading the rows will report it
            yield set(map(tidy_name, _json_object(above + 1, head[above])))


def tidy_name(text: str) -> str:
    return text.strip().lstrip("\ufeff").casefold()


def _first_json(head: list[str]) -> int | None:
    return next((i for i, line in enumerate(head) if JSON_ROW.search(line)), None)


def _headers(head: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            cells = next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            )
            yield number, delimiter, [tidy_name(cell) for cell in cells]


def _find_header(head: list[str], needed: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names every needed column, under any title or notes."""
    missing = needed
    for number, delimiter, names in _headers(head):
        missing = min(missing, [name for name in needed if name not in names], key=len)
        if not missing:
            return number, delimiter, names
    raise ValueError(
        f"no header in the first {HEADER_WITHIN} lines has the columns {', '.join(needed)}; "
        f"missing: {', '.join(missing)} (--column maps other names)"
    )


def _csv_rows(
    lines: Iterable[str], above: int, delimiter: str, names: list[str], wanted: tuple[str, ...]
) -> Iterator[Row]:
    # The fourth field is a count or an end time, so a digit there rules out a header or a blank row.
    pick, width, count = itemgetter(*map(names.index, wanted)), len(names), names.index(wanted[3])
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
                if tidy_name(row[3]) != wanted[3] or tuple(map(tidy_name, row)) != wanted:  # a header again
                    yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: not valid CSV ({error}); look for a stray quotation mark") from error


def _json_rows(lines: Iterable[str], above: int, wanted: list[str]) -> Iterator[Row]:
    pick = itemgetter(*wanted)
    for line, text in enumerate(lines, above + 1):
        if text.isspace():
            continue
        record = _json_object(line, text)
        try:
            row = pick(record)
            "".join(row)  # the quickest check that every value is text
        except (KeyError, TypeError):
            tidied = {tidy_name(key): value for key, value in record.items()}
            row = [json_text(line, name, tidied.get(name)) for name in wanted]
        yield line, row


def _json_object(line: int, text: str) -> dict[str, Any]:
    try:
        record = DECODER.decode(text.lstrip("\ufeff"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"line {line}: not valid JSON; each line must hold one whole object") from error
    if not isinstance(record, dict):
        raise ValueError(f"line {line}: each line must hold one JSON object")
    return record


def json_text(line: int, field: str, value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"line {line}: {field} must be a number or text, not {json.dumps(value)[:40]}")
    return value or ""
