"""From annotated web tables to tasks: fetch T2Dv2, read a folder in its layout, split it, and encode it.

Such a folder has a list of annotated columns, and the tables that the list names.
"""

import csv
import hashlib
import json
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from parl_lite.support.files import open_text, sha256
from parl_lite.worlds.columns import ColumnsSettings
from parl_lite.worlds.downloads import download, fetch

# T2Dv2 comes from pinned commits of two repositories, and is checked against these hashes.
GITHUB = "https://raw.githubusercontent.com"
SEMAIDA = "alan-turing-institute/SemAIDA/9f4f65b845822d8dda14e94b3c274a79c5d1937c/IJCAI19/SemColHNN_Codes/T2D"
T2KMATCH = "olehmberg/T2KMatch/2dadfa1a5e7f147de49215337f7721e62e7c4d81/data"
SHA256 = {
    "types": "51d270f1a514c439f7e461e895afe142a46b4f66ef6421c0806177e1aae046a6",
    "properties": "70a581364f91718eb6cffb6559d50460da6acd789aa76a70ee1df75dd7b1d8d0",
    "tables": "975fcbf139b28900b4d13232e9d6db2cedd586e8898e4c219d55598702537cee",
}

LISTS = {"types": "col_cls.csv", "properties": "gs_property.csv"}
EXAMPLES = {"types": '"TABLE 0","Country"', "properties": "TABLE.csv~Col0,capital,true"}
PLACE = re.compile(r"([^/\\]+?)(?:\.csv~Col|\s+)(\d{1,9})", re.IGNORECASE)
LIMIT_MB = 20  # for each file
MOST_COLUMNS, MOST_LABELS = 5_000, 500
MOST_IN_A_TABLE, MOST_CELLS = 32, 200  # a longer column is thinned evenly

COPY = 0.8  # tables that share more than this of their distinct cells count as one
ROUTER_TAKES = 4  # one in so many of the training tables
PIECES = 24  # of a cell's text; 0 is padding

# Which specialist knows which label. The grouping is model-made, and no part of the published data.
TYPES = {
    "places": "AdministrativeRegion City Continent Country Currency Diocese GovernmentType Language",
    "nature": "Bird Lake Mammal Mountain MountainRange Plant",
    "people": "BaseballPlayer BusinessPerson Cricketer FictionalCharacter GolfPlayer Mayor Monarch "
    "MovieDirector NobelPrize Saint Scientist Singer Wrestler Writer",
    "bodies": "Airline Airport Building Company Hospital Hotel Museum Non-ProfitOrganisation PoliticalParty "
    "RadioStation SportsTeam University",
    "works": "AcademicJournal Book Film Genre Newspaper Song TelevisionShow VideoGame",
}
PROPERTIES = {
    "names": "alias formerName frenchName label otherName",
    "places": "capital circle city continent country diocese location mountainRange range region subdivision "
    "water",
    "numbers": "area areaTotal assets bedCount catholicPercentage collectionSize date duration elevation "
    "floorCount foundingYear frequency grossDomesticProduct infantMortality lifeExpectancy numberOfPlayers "
    "numberOfVisitors openingDate perCapitaIncome populationDensity populationMetro populationTotal rating "
    "releaseDate sales year",
    "agents": "almaMater author child developer director doctoralAdvisor mayor owner publisher spouse team "
    "writer",
    "kinds": "category code computingPlatform conservationStatus currency currencyCode description family "
    "fipsCode genre genus governmentType iataAirlineCode iataLocationIdentifier industry iso31661Code "
    "isoCode language movement officialLanguage programmeFormat religion symbol timeZone "
    "topLevelDomain type usk",
}
DOMAINS = {"types": TYPES, "properties": PROPERTIES}


def t2dv2(target: str) -> Path:
    """Its folder under `PARL_LITE_DATA` if that is set, and else in the user's cache."""
    types = _fetch_list("types", SEMAIDA)
    if target == "properties":
        _fetch_list(target, T2KMATCH)
    folder = types.parent / "tables"
    paths = [folder / name for name in sorted({f"{table}.json" for table, _ in _read_list(types, "types")})]
    if not os.environ.get("PARL_LITE_DATA"):
        folder.mkdir(exist_ok=True)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(_fetch_table, [path for path in paths if not path.exists()]))
    # One hash for all the tables: that of their own hashes, in the order of their names.
    if hashlib.sha256("".join(map(sha256, paths)).encode()).hexdigest() != SHA256["tables"]:
        advice = "delete that folder to download them again, or give tables of your own as the setting `data`"
        raise ValueError(f"the tables in {folder} differ from the published ones; {advice}")
    return types.parent


def _fetch_list(target: str, place: str) -> Path:
    return fetch(f"t2dv2/{LISTS[target]}", f"{GITHUB}/{place}/{LISTS[target]}", SHA256[target])


def _fetch_table(path: Path) -> None:
    """Each table is saved when it is whole, so an interruption loses nothing."""
    advice = "try again, or put the data in FOLDER/t2dv2 and set PARL_LITE_DATA=FOLDER"
    download(f"{GITHUB}/{SEMAIDA}/tables/{path.name}", path, None, advice)


@dataclass(frozen=True)
class Column:
    table: str
    label: str
    cells: tuple[str, ...]  # without the header, which often is the label


def load(folder: Path, target: str) -> tuple[list[Column], int]:
    """The annotated columns, and how many were left out because they are empty or have no table."""
    places = _read_list(folder / LISTS[target], target)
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


def _read_list(path: Path, target: str) -> dict[tuple[str, int], str]:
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


Part = tuple[int, ...]  # the numbers of its columns


class Split(NamedTuple):
    practice: Part  # for pre-training the primary and the specialists
    routing: Part  # for reinforcement learning
    held_out: Part


def sources(columns: Sequence[Column]) -> list[int]:
    """A number for each column, shared by a table and its copies. The numbers are in no meaningful order."""
    cells: dict[str, set[str]] = defaultdict(set)
    for column in columns:
        cells[column.table].update(cell.lower() for cell in column.cells)
    names = sorted(cells, key=lambda name: (zlib.crc32(name.encode()), name))
    known: dict[str, int] = {}
    places = [(row, known.setdefault(x, len(known))) for row, name in enumerate(names) for x in cells[name]]
    has = csr_array((np.ones(len(places), np.float32), np.transpose(places)))
    shared = (has @ has.T).toarray()
    either = shared.diagonal() + shared.diagonal()[:, None] - shared
    number = dict(zip(names, connected_components(shared > COPY * either)[1].tolist(), strict=True))
    return [number[column.table] for column in columns]


def split_sources(source: Sequence[int], settings: ColumnsSettings) -> Split:
    """Whole tables go to each part, so that no table, and no copy of one, is on both sides of a split."""
    folds, count = settings.folds, max(source) + 1
    if count < 2 * folds:
        raise ValueError(f"{folds} folds need at least {2 * folds} different tables, and there are {count}")
    scored = settings.fold if settings.validation_fold is None else settings.validation_fold
    training = [number for number in range(count) if number % folds not in (settings.fold, scored)]
    routing = set(training[scored % 2 :: ROUTER_TAKES])
    parts = set(training) - routing, routing, range(scored, count, folds)
    return Split(*(tuple(i for i, number in enumerate(source) if number in part) for part in parts))


def assign_domains(labels: Sequence[str], target: str) -> list[int]:
    """The domain of each label. One that is not in `DOMAINS` joins the domain that has the fewest."""
    domains = DOMAINS[target].values()
    home = {x: number for number, names in enumerate(domains) for x in names.split() if x in labels}
    for label in labels:
        sizes = Counter(home.values())
        home.setdefault(label, min(range(len(domains)), key=sizes.__getitem__))
    return [home[label] for label in labels]


def pieces(cell: str) -> list[str]:
    """What a network sees of a cell: its shape, its length, its words and its runs of three letters."""
    cell = cell[:40]
    shape = "".join("9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in cell)
    text = f" {cell.lower()} "
    found = ["shape " + re.sub(r"(.)\1+", r"\1", shape)[:8], f"length {len(cell) // 3}"]
    found += ["word " + word for word in re.findall(r"\w+", text)]
    return (found + [text[i : i + 3] for i in range(len(text) - 2)])[:PIECES]


def _encode(cell: str) -> list[int]:
    """A hash of each piece, so that no vocabulary has to be learnt from the tables."""
    ids = [1 + zlib.crc32(piece.encode(errors="replace")) // 4 for piece in pieces(cell)]
    return ids + [0] * (PIECES - len(ids))


class Corpus:
    """Annotated columns as tensors."""

    def __init__(self, columns: tuple[Column, ...], target: str) -> None:
        self.columns, self.sources = columns, sources(columns)
        self.labels = sorted({column.label for column in columns})
        self.gold = torch.tensor([self.labels.index(column.label) for column in columns])
        self.domain_names = list(DOMAINS[target])
        #: (labels, domains): 1 where the label is of the domain
        self.domains = torch.eye(len(self.domain_names))[assign_domains(self.labels, target)]

        encoded = {cell: _encode(cell) for cell in {cell for column in columns for cell in column.cells}}
        self.cells = torch.from_numpy(np.array([encoded[x] for c in columns for x in c.cells], np.int32))
        self.lengths = torch.tensor([len(column.cells) for column in columns])
        self.starts = self.lengths.cumsum(0) - self.lengths

        tables: dict[str, list[int]] = {}
        for number, column in enumerate(columns):
            tables.setdefault(column.table, []).append(number)
        name, width = max(((name, len(x)) for name, x in tables.items()), key=lambda pair: pair[1])
        if width > MOST_IN_A_TABLE:
            raise ValueError(
                f"table {name} has {width} annotated columns, past the limit of {MOST_IN_A_TABLE}"
            )
        #: (columns, width): all the columns of each column's table, padded with -1
        self.tables = torch.tensor([(tables[column.table] + [-1] * width)[:width] for column in columns])

    def sample_cells(self, columns: Tensor, count: int) -> Tensor:
        """Cells drawn at random, with replacement. (...) -> (..., count, PIECES)"""
        places = (torch.rand(*columns.shape, count) * self.lengths[columns, None]).long()
        return self.cells[self.starts[columns, None] + places]

    def draw_tables(self, part: Part, count: int) -> Tensor:
        """Each table comes as often as it has columns, so that a mean over tasks counts all columns alike."""
        rounds = torch.cat([torch.randperm(len(part)) for _ in range(count // len(part) + 1)])
        return self.tables[torch.tensor(part)[rounds[:count]]]
