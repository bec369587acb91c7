"""A trace as a table, and each episode's critical steps.

A file holds stages (episode, stage, agent, steps), a table of spans, or OpenTelemetry's JSON. Its content
tells which. Stages are read here, and counted by the book's equation; spans are counted along their tree.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal, TextIO

import numpy as np
import pandas as pd

from parl_lite.support.files import open_text
from parl_lite.support.sheets import read_head, tidy_name
from parl_lite.traces.calls import mend_misplaced
from parl_lite.traces.counting import MAIN as MAIN
from parl_lite.traces.counting import Bar, bars
from parl_lite.traces.otel import otel_spans
from parl_lite.traces.spans import SPAN_FIELDS, Span, Warnings, build_trees, table_spans
from parl_lite.traces.tables import NOUNS, TOTALS, Row, parse_counts, possible_names, read_rows

LIMIT_MB, LIMIT_LINES = 500, 5_000_000
STAGE_FIELDS = ("episode", "stage", "agent")  # and what is counted
FIELDS = (*STAGE_FIELDS, *SPAN_FIELDS, "name", "steps", "tokens", "seconds")
OTLP = re.compile(r'\s*\{\s*"resource_?(?i:spans|metrics|logs|profiles)"')
OTEL = re.compile(
    r'"(?i:resource_?(spans|metrics|logs)|severity_number)"\s*:|"context"\s*:\s*\{\s*"trace_id"'
)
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
    columns = {field: tidy_name(name) for field, name in (columns or {}).items()}
    if unknown := [field for field in columns if field not in FIELDS]:
        raise ValueError(
            f"--column has no field {unknown[0]!r}; write FIELD=NAME with one of {', '.join(FIELDS)}"
        )
    file = open_text(path, LIMIT_MB, LIMIT_LINES)
    try:
        with file:
            form = _detect_form(read_head(file), count, columns)
            if form == "staged":
                return _read_stages(file, count, columns)
            if form == "spans":
                return _count_spans(table_spans(file, count, columns, unit), count)
            return _count_spans(otel_spans(file, count, columns), count)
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


def trace_warnings(trace: pd.DataFrame) -> Iterator[str]:
    """What is allowed in a trace, but is more likely a slip."""
    if from_spans(trace):
        yield from trace.attrs.get("warnings", [])
        return
    agents = trace["agent"].cat.categories.tolist()
    if MAIN not in agents:
        yield f"No agent is named {MAIN}, so every agent counts as a subagent."
    near = [name for name in agents if name != MAIN and re.fullmatch(rf"(?i)\W*{MAIN}\W*", name)]
    if near:
        yield f"The agent {near[0]!r} counts as a subagent, because it is not named {MAIN}."
    for field in STAGE_FIELDS:
        seen: dict[str, str] = {}
        for name in trace[field].cat.categories.tolist():
            twin = seen.setdefault(
                unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip("."), name
            )
            if twin != name:
                yield f"The {field}s {twin!r} and {name!r} look alike, but count as two."
                break


def _detect_form(
    head: list[str], count: str, columns: Mapping[str, str]
) -> Literal["staged", "spans", "otel"]:
    """A file that has no form gets the nearest, so that its error names the columns that it lacks."""
    if head and OTLP.match(head[0]):  # a line that may be the whole file, too long to parse twice
        return "otel"
    staged = spans = 0
    for names in possible_names(head):
        fields = {field for field in FIELDS if columns.get(field, field) in names}
        if fields.issuperset(STAGE_FIELDS) and fields & {"steps", count}:
            return "staged"
        if fields >= {"id", "start", "end"}:  # in JSON a root may leave its parent out
            return "spans"
        staged = max(staged, len(fields & {*STAGE_FIELDS, "steps"}))
        spans = max(spans, len(fields & {*SPAN_FIELDS}))
    if OTEL.search("".join(head)):
        return "otel"
    if not staged and not spans and "".join(head).strip() and not "".join(head).lstrip().startswith("["):
        raise ValueError(
            f"found neither stages ({', '.join(STAGE_FIELDS)}, {count}), spans ({', '.join(SPAN_FIELDS)}) "
            "nor OpenTelemetry's JSON; --column FIELD=NAME maps other names"
        )
    return "spans" if spans > staged else "staged"


def _count_spans(spans: list[Span], count: str) -> pd.DataFrame:
    warnings: Warnings = {}
    roots = build_trees(spans, warnings)
    mend_misplaced(roots)
    names = sorted(roots, key=_natural)
    rows = [(name, *bar) for name in names for bar in bars(roots[name], count, warnings)]
    trace = pd.DataFrame(rows, columns=["episode", *Bar._fields])
    trace["episode"] = pd.Categorical(trace["episode"], pd.Index(names, dtype=object))
    trace.attrs["warnings"] = list(warnings.values())
    return trace


def _read_stages(file: TextIO, count: str, names: Mapping[str, str]) -> pd.DataFrame:
    fields, rows, delimiter = read_rows(file, {f: names.get(f, f) for f in (*STAGE_FIELDS, count)}, {})
    lines, columns = _factorize(rows, delimiter)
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


def _factorize(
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
