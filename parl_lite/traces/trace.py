"""A trace as a table, and each episode's critical steps."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from parl_lite.support.files import open_text
from parl_lite.traces.bars import MAIN as MAIN
from parl_lite.traces.bars import Bar, bars
from parl_lite.traces.counts import NOUNS, parse_counts
from parl_lite.traces.forms import STAGED, check_columns, tell_form
from parl_lite.traces.otel import otel_spans
from parl_lite.traces.rows import TOTALS, Row, read_head, read_rows
from parl_lite.traces.spans import Span, table_spans
from parl_lite.traces.strays import mend_strays
from parl_lite.traces.tree import Doubts, episodes

LIMIT_MB, LIMIT_LINES = 500, 5_000_000
DIGITS = re.compile(r"\d+")


def read_trace(
    path: Path, count: str = "steps", columns: Mapping[str, str] | None = None, unit: str | None = None
) -> pd.DataFrame:
    """A table of `episode`, `stage`, `agent` and `steps`, which holds whatever is counted.

    A staged trace gives a row for each (episode, stage, agent), in that order. Spans give a row for each
    `Bar`. `columns` has the file's names for our fields, and `unit` is that of times written as numbers.
    """
    if count not in NOUNS:
        raise ValueError(f"the count must be one of {', '.join(NOUNS)}, not {count!r}")
    columns = check_columns(columns or {})
    file = open_text(path, LIMIT_MB, LIMIT_LINES)
    try:
        with file:
            form = tell_form(read_head(file), count, columns)
            if form == "staged":
                return _staged(file, count, columns)
            if form == "spans":
                return _spans(table_spans(file, count, columns, unit), count)
            return _spans(otel_spans(file, count, columns), count)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def from_spans(trace: pd.DataFrame) -> bool:
    """Then the rows already say when they start, and which are critical."""
    return "opens_subagent" in trace


def summarise(trace: pd.DataFrame) -> pd.DataFrame:
    """A row for each episode: `episode`, `critical_steps`, `total_steps` and `subagents`."""
    if from_spans(trace):
        sums = {
            "critical_steps": trace["steps"] * trace["critical"],
            "total_steps": trace["steps"],
            "subagents": trace["opens_subagent"],
        }
        return pd.DataFrame(sums).groupby(trace["episode"], observed=True).sum().reset_index()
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
    if from_spans(trace):
        yield from trace.attrs.get("doubts", [])
        return
    agents = trace["agent"].cat.categories.tolist()
    if MAIN not in agents:
        yield f"No agent is named {MAIN}, so every agent counts as a subagent."
    near = [name for name in agents if name != MAIN and re.fullmatch(rf"(?i)\W*{MAIN}\W*", name)]
    if near:
        yield f"The agent {near[0]!r} counts as a subagent, because it is not named {MAIN}."
    for field in STAGED:
        seen: dict[str, str] = {}
        for name in trace[field].cat.categories.tolist():
            twin = seen.setdefault(
                unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip("."), name
            )
            if twin != name:
                yield f"The {field}s {twin!r} and {name!r} look alike, but count as two."
                break


def _staged(file: TextIO, count: str, names: Mapping[str, str]) -> pd.DataFrame:
    fields, rows, delimiter = read_rows(file, {f: names.get(f, f) for f in (*STAGED, count)}, {})
    lines, columns = _gather(rows, delimiter)
    file.close()  # frees its bytes
    table = {}
    for field, (codes, written) in zip(fields, columns, strict=True):
        first_lines = lines[np.unique(codes, return_index=True)[1]].tolist()
        texts = [text.strip() for text in written]
        if field == count:
            steps = np.array(parse_counts(texts, first_lines, delimiter, NOUNS[count]))[codes]
        elif "" in texts:
            raise ValueError(f"line {first_lines[texts.index('')]}: the {field} is missing")
        else:
            table[field] = _categories(texts, codes, {"stage": _stage, "agent": _agent}.get(field, str))
    return pd.DataFrame(table).assign(steps=steps).groupby(list(table), observed=True, as_index=False).sum()


def _spans(spans: list[Span], count: str) -> pd.DataFrame:
    found: Doubts = {}
    roots = episodes(spans, found)
    mend_strays(roots)
    names = sorted(roots, key=_natural)
    rows = [(name, *bar) for name in names for bar in bars(roots[name], count, found)]
    trace = pd.DataFrame(rows, columns=["episode", *Bar._fields])
    trace["episode"] = pd.Categorical(trace["episode"], pd.Index(names, dtype=object))
    trace.attrs["doubts"] = list(found.values())
    return trace


def _gather(
    rows: Iterator[Row], delimiter: str | None
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Line numbers, and for each field every row's index into its distinct texts, and those texts."""
    lines: list[int] = []
    cells: list[str] = []
    for line, row in rows:
        lines.append(line)
        cells += row
    if not lines:
        raise ValueError("there are no rows under the header")
    if _ends_in_totals(cells, lines, delimiter):
        del lines[-1], cells[-4:]
    return np.array(lines), [
        pd.factorize(column) for column in np.array(cells, dtype=object).reshape(-1, 4).T
    ]


def _ends_in_totals(cells: list[str], lines: list[int], delimiter: str | None) -> bool:
    """Whether the last row is a spreadsheet's totals. It must name no agent of the rows above, and show two
    of three signs: a label such as Total, an empty cell and no known episode, and the sum of the counts."""
    episode, stage, agent, _ = cells[-4:]
    if len(lines) == 1 or agent in cells[2:-4:4]:
        return False
    names = [name.strip() for name in (episode, stage, agent)]
    signs = any(map(TOTALS.fullmatch, names)) + (not all(names) and episode not in cells[:-4:4])
    if signs != 1:
        return signs == 2
    try:
        *above, last = parse_counts([text.strip() for text in cells[3::4]], lines, delimiter, "count")
    except ValueError:  # reading the rows will report it
        return False
    return math.isclose(sum(above), last, rel_tol=1e-3)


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
