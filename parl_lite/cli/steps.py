"""`parl-lite steps`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from parl_lite.support.terminal import table_lines


class Count(StrEnum):
    steps = "steps"
    tokens = "tokens"
    seconds = "seconds"


class Unit(StrEnum):
    s = "s"
    ms = "ms"
    us = "us"
    ns = "ns"


def steps(
    file: Annotated[
        Path,
        Argument(
            help="CSV or JSON Lines of stages (episode, stage, agent, steps) or of spans "
            "(id, parent, start, end), or OpenTelemetry's JSON."
        ),
    ],
    count: Annotated[Count, Option(help="What to count.")] = Count.steps,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=NAME", help="The file's name for a field. Repeatable.")
    ] = None,
    unit: Annotated[
        Unit | None, Option(help="The unit of start and end times that are numbers, if not seconds.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Save a Gantt chart of the first episodes.")
    ] = None,
    episode: Annotated[str | None, Option(metavar="NAME", help="Only this episode.")] = None,
) -> None:
    """Count the critical steps, tokens or seconds of each episode in a trace."""
    from parl_lite.traces.trace import read_trace, summarise, trace_warnings

    trace = read_trace(file, count.value, _columns(column or []), unit)
    if episode is not None:
        trace = trace[trace["episode"] == episode]
        if trace.empty:
            raise ValueError(f"{file} has no episode {episode!r}")
    for warning in trace_warnings(trace):
        print(warning, file=sys.stderr)
    if plot:
        _plot(trace, count.value, plot)

    summary = summarise(trace)
    names = summary["episode"].tolist()
    # Fifteen digits keep every whole count, and drop the rounding in a sum such as 0.1 + 0.2.
    counts = [_written(summary[name], ".15g") for name in ("critical_steps", "total_steps", "subagents")]
    if as_json:
        line = '{{"episode": {}, "critical_steps": {}, "total_steps": {}, "subagents": {}}}'
        print("[" + ",\n ".join(map(line.format, map(json.JSONEncoder().encode, names), *counts)) + "]")
    else:
        parallelism = (summary["total_steps"] / summary["critical_steps"]).fillna(1)
        headings = ("episode", f"critical {count}", f"total {count}", "subagents", "parallelism")
        print("\n".join(table_lines(headings, names, *counts, _written(parallelism, ".2f"))))


def _columns(pairs: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        field, _, name = map(str.strip, pair.partition("="))
        if not name:
            raise ValueError(f"--column needs FIELD=NAME, such as id=span_id, not {pair!r}")
        if columns.setdefault(field, name) != name:
            raise ValueError(f"--column gives two names for {field}")
    return columns


def _written(column: Any, style: str) -> list[str]:
    """Each distinct number is formatted once."""
    codes, distinct = column.factorize()
    texts = [format(number, style) for number in distinct.tolist()]
    return [texts[code] for code in codes.tolist()]


def _plot(trace: Any, count: str, path: Path) -> None:
    from parl_lite.viz.gantt import gantt
    from parl_lite.viz.style import save

    save(gantt(trace, count), path)
