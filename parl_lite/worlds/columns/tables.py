"""Reading a folder in T2Dv2's layout: a list of annotated columns, and the tables that it names."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_lite.support.files import open_text

LISTS = {"types": "col_cls.csv", "properties": "gs_property.csv"}
EXAMPLES = {"types": '"TABLE 0","Country"', "properties": "TABLE.csv~Col0,capital,true"}
PLACE = re.compile(r"([^/\\]+?)(?:\.csv~Col|\s+)(\d{1,9})", re.IGNORECASE)
LIMIT_MB = 20  # for each file
MOST_COLUMNS, MOST_LABELS = 5_000, 500
MOST_IN_A_TABLE, MOST_CELLS = 32, 200  # a longer column is thinned evenly


@dataclass(frozen=True)
class Column:
    table: str
    label: str
    cells: tuple[str, ...]  # without the header, which often is the label


def load(folder: Path, target: str) -> tuple[list[Column], int]:
    """The annotated columns, and how many were left out because they are empty or have no table."""
    places = read_list(folder / LISTS[target], target)
    names = sorted({table for table, _ in places})
    paths = {name: folder / "tables" / f"{name}.json" for name in names}
    tables = {name: _read_table(path) for name, path in paths.items() if path.exists()}
    if not tables:
        raise ValueError(f"found none of the tables that {LISTS[target]} names, such as {paths[names[0]]}")

    columns = []
    for (name, index), label in sorted(places.items()):
        if name not in tables:
            continue
        if index >= len(tables[name]):
            raise ValueError(f"{paths[name]} has no column {index}; columns count from 0")
        cells = [text for cell in tables[name][index][1:] if (text := _text(cell))]
        if kept := min(len(cells), MOST_CELLS):
            columns.append(Column(name, label, tuple(cells[i * len(cells) // kept] for i in range(kept))))
    if not columns:
        raise ValueError(f"the columns that {LISTS[target]} names have no cells below their headers")
    return columns, len(places) - len(columns)


def read_list(path: Path, target: str) -> dict[tuple[str, int], str]:
    """The label of each (table, column)."""
    places: dict[tuple[str, int], str] = {}
    for number, line in enumerate(open_text(path, LIMIT_MB), 1):
        fields = _fields(line[:10_000])
        place = PLACE.fullmatch(fields[0])
        if not line.strip(' \t\n,;"') or not (places or place):  # blank, or a heading above the first row
            continue
        if not place or len(fields) < 2 or not fields[1]:
            found = line.strip()[:80]
            raise ValueError(f"{path}, line {number}: expected a row like {EXAMPLES[target]}, not {found!r}")
        if len(fields) > 2 and fields[2].lower() == "false":
            continue
        label = re.sub(r"^https?://.*[/#]", "", fields[1])
        if places.setdefault((place[1], int(place[2])), label) != label:
            raise ValueError(f"{path}, line {number}: this column already has another label")
    if not 0 < len(places) <= MOST_COLUMNS or len(set(places.values())) > MOST_LABELS:
        limits = f"1 to {MOST_COLUMNS:,} columns, with at most {MOST_LABELS} labels"
        raise ValueError(f"{path} must name {limits}, in rows like {EXAMPLES[target]}")
    return places


def _fields(line: str) -> list[str]:
    """Parted by whichever mark follows the column's number."""
    mark = re.search(r'\d"? *([,;\t|])', line)
    fields = next(csv.reader([line], delimiter=mark[1] if mark else ",", skipinitialspace=True))
    return [field.strip() for field in fields or [""]]


def _read_table(path: Path) -> list[list[Any]]:
    try:
        content = json.load(open_text(path, LIMIT_MB), strict=False)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    relation = content.get("relation") if isinstance(content, dict) else None
    if not isinstance(relation, list) or not all(isinstance(column, list) for column in relation):
        raise ValueError(f'{path} needs a "relation": a list of columns, each a list with its header first')
    return relation


def _text(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).split())
