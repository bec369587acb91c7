"""Spans, checked one by one, and read from CSV or JSON Lines."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from typing import TextIO

from parl_lite.traces.counts import NOUNS, parse_counts
from parl_lite.traces.forms import SPANS
from parl_lite.traces.rows import TOTALS, possible_names, read_head, read_rows
from parl_lite.traces.times import LATEST, parse_times

LIMIT_SPANS = 250_000
LABELS = {"name", "agent", "callee", "usage", "source", "node"}

Record = tuple[int, dict[str, str]]  # a line number, and each field as text


class Kind(StrEnum):
    MODEL = "model"
    TOOL = "tool"
    AGENT = "agent"
    PLUMBING = "plumbing"
    # The spans around one of these decide which of the four it is.
    LOOKUP = "lookup"  # a retrieval, an embedding or a reranking
    GRAPH = "graph"  # a chain or a graph that may be an agent


@dataclass(eq=False, slots=True)
class Span:
    line: int
    episode: str  # empty if the file names none
    id: str
    parent: str
    start: int  # in nanoseconds
    end: int
    name: str = ""
    agent: str = ""
    count: float | None = None  # the steps or tokens that it reports
    kind: Kind | None = None  # None if it does not say
    callee: str = ""  # the model, tool or agent that it calls
    usage: str = ""  # its tokens as written, whatever is counted
    source: str = ""  # the instrumentation that recorded it
    node: str = ""  # the run of a LangGraph node that it is part of
    children: list["Span"] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return f"line {self.line}: the span {self.id[:40]!r}"


def table_spans(file: TextIO, count: str, columns: Mapping[str, str], unit: str | None) -> list[Span]:
    needed = {key: columns.get(key, key) for key in SPANS}
    optional = {key: columns.get(key, key) for key in ("episode", "name", "agent", count) if key != "seconds"}
    named = set().union(*possible_names(read_head(file)))
    fields, rows, delimiter = read_rows(file, needed, optional)
    records = gather((line, dict(zip(fields, map(_tidy, row), strict=True))) for line, row in rows)
    if _ends_in_totals([record for _, record in records]):
        records.pop()
    # A JSON row may leave a field out, so a wrong name would pass: with no parents, every span is an episode.
    for key, name in (needed | optional).items():
        expected = key == "parent" or key in columns
        if expected and name not in named and not any(record.get(key) for _, record in records):
            raise ValueError(f"no span has the field {name!r}; --column {key}=NAME gives its name")
    spans = make_spans(records, count, delimiter, unit or "s")
    late = next((span for span in spans if span.end > LATEST), None)
    if late and count == "seconds":  # other counts need only the order of the times
        raise ValueError(f"{late} ends too late for a time in {unit or 'seconds'}; give --unit ms, us or ns")
    return spans


def _ends_in_totals(records: list[dict[str, str]]) -> bool:
    """Whether the last row is a spreadsheet's totals: it is labelled so or not at all, and is in no tree."""
    *above, last = records
    ids, parents = ({record[key] for record in above} for key in ("id", "parent"))
    if not above or (last["id"] and last["id"] in parents):
        return False
    in_a_tree = last["parent"] in ids and not last["parent"].isdigit()  # a number may be a column's sum
    return not in_a_tree and bool(TOTALS.fullmatch(last["id"]) or not last["id"] + last["parent"])


def gather(records: Iterable[Record]) -> list[Record]:
    gathered = list(islice(records, LIMIT_SPANS + 1))
    if len(gathered) > LIMIT_SPANS:
        raise ValueError(f"there are more spans than the limit of {LIMIT_SPANS:,}")
    if not gathered:
        raise ValueError("there are no spans")
    return gathered


def make_spans(records: list[Record], count: str, delimiter: str | None, unit: str) -> list[Span]:
    needed = ["id", "start", "end"] + (["episode"] if any(r.get("episode") for _, r in records) else [])
    for line, record in records:
        for key in needed:
            if not record[key]:
                raise ValueError(f"line {line}: the span's {key} is missing")
    # Starts and ends are read together, so that they share a decimal mark and a clock.
    texts = [record[key] for _, record in records for key in ("start", "end")]
    times = parse_times(texts, [line for line, _ in records for _ in range(2)], delimiter, unit)
    reported = {record[count]: line for line, record in reversed(records) if record.get(count)}
    if count == "tokens" and not reported:
        raise ValueError("no span reports tokens; --column tokens=NAME says where they are")
    numbers = parse_counts(list(reported), list(reported.values()), delimiter, NOUNS[count])
    counts = dict(zip(reported, numbers, strict=True))

    spans = []
    for (line, record), start, end in zip(records, times[::2], times[1::2], strict=True):
        span = Span(line, record.get("episode", ""), record["id"], record["parent"], start, end)
        for key in record.keys() & LABELS:
            setattr(span, key, record[key])
        span.count = counts.get(record.get(count, ""))
        span.kind = Kind(record["kind"]) if record.get("kind") else None
        if end < start:
            raise ValueError(f"{span} ends before it starts")
        spans.append(span)
    return spans


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
