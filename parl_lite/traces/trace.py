"""A trace as a table, and each episode's critical steps."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from parl_lite.files import open_text
from parl_lite.traces.counts import parse_counts
from parl_lite.traces.rows import FIELDS, Row, read_rows

MAIN = "main"
LIMIT_MB, LIMIT_LINES = 500, 5_000_000
DIGITS = re.compile(r"\d+")


def read_trace(path: Path) -> pd.DataFrame:
    """A row for each (episode, stage, agent), in that order, with its steps added up."""
    file = open_text(path, LIMIT_MB, LIMIT_LINES)
    try:
        with file:
            rows, delimiter = read_rows(file)
            lines, columns = _gather(rows)
        table = {}
        for field, (codes, written) in zip(FIELDS, columns, strict=True):
            first_lines = lines[np.unique(codes, return_index=True)[1]].tolist()
            texts = [text.strip() for text in written]
            if field == "steps":
                steps = np.array(parse_counts(texts, first_lines, delimiter))[codes]
            elif "" in texts:
                raise ValueError(f"line {first_lines[texts.index('')]}: the {field} is missing")
            else:
                table[field] = _categories(texts, codes, {"stage": _stage, "agent": _agent}.get(field, str))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return pd.DataFrame(table).assign(steps=steps).groupby(list(table), observed=True, as_index=False).sum()


def summarise(trace: pd.DataFrame) -> pd.DataFrame:
    """A row for each episode: `episode`, `critical_steps`, `total_steps` and `subagents`."""
    is_main = trace["agent"] == MAIN
    parts = trace.assign(main=trace["steps"] * is_main, sub=trace["steps"] * ~is_main, subagents=~is_main)
    stages = parts.groupby(["episode", "stage"], observed=True).agg(
        main=("main", "sum"),
        slowest=("sub", "max"),
        total_steps=("steps", "sum"),
        subagents=("subagents", "sum"),
    )
    stages.insert(0, "critical_steps", stages.pop("main") + stages.pop("slowest"))
    return stages.groupby("episode", observed=True).sum().reset_index()


def doubts(trace: pd.DataFrame) -> Iterator[str]:
    """What is allowed in a trace, but is more likely a slip."""
    agents = trace["agent"].cat.categories.tolist()
    if MAIN not in agents:
        yield f"No agent is named {MAIN}, so every agent counts as a subagent."
    near = [name for name in agents if name != MAIN and re.fullmatch(rf"(?i)\W*{MAIN}\W*", name)]
    if near:
        yield f"The agent {near[0]!r} counts as a subagent, because it is not named {MAIN}."
    for field in FIELDS[:3]:
        seen: dict[str, str] = {}
        for name in trace[field].cat.categories.tolist():
            twin = seen.setdefault(
                unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip("."), name
            )
            if twin != name:
                yield f"The {field}s {twin!r} and {name!r} look alike, but count as two."
                break


def _gather(rows: Iterator[Row]) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Line numbers, and for each field every row's index into its distinct texts, and those texts."""
    lines: list[int] = []
    cells: list[str] = []
    for line, row in rows:
        lines.append(line)
        cells += row
    if not lines:
        raise ValueError("there are no rows under the header")
    return np.array(lines), [
        pd.factorize(column) for column in np.array(cells, dtype=object).reshape(-1, 4).T
    ]


def _categories(texts: list[str], codes: np.ndarray, spell: Callable[[str], str]) -> pd.Categorical:
    """Names in natural order, so that 2 comes before 10 and the order of the rows does not matter."""
    names = [spell(text if text.isascii() else unicodedata.normalize("NFC", text)) for text in texts]
    merged, distinct = pd.factorize(np.array(names, dtype=object))
    keys = list(map(_natural, distinct))
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    return pd.Categorical.from_codes(order.argsort()[merged][codes], pd.Index(distinct[order], dtype=object))


def _natural(name: str) -> str:
    """Each number behind its length, so that text order is numeric order."""
    return DIGITS.sub(lambda digits: str(len(digits[0])).zfill(2) + digits[0], name)


def _stage(text: str) -> str:
    """A spreadsheet may write stage 1 as 01, 1.0 or 1,00."""
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0*)?", text)
    return whole[1] if whole else text


def _agent(text: str) -> str:
    return MAIN if unicodedata.normalize("NFKC", text).casefold() == MAIN else text
