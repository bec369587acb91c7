"""`parl-lite steps`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from parl_lite.tables import table_lines

HEADINGS = ("episode", "critical steps", "total steps", "subagents", "parallelism")


def steps(
    file: Annotated[Path, Argument(help="CSV or JSON Lines with the fields episode, stage, agent, steps.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Save a Gantt chart of the first episodes.")
    ] = None,
    episode: Annotated[str | None, Option(metavar="NAME", help="Only this episode.")] = None,
) -> None:
    """Count the critical steps of each episode in a trace."""
    from parl_lite.traces.trace import doubts, read_trace, summarise

    trace = read_trace(file)
    if episode is not None:
        trace = trace[trace["episode"] == episode]
        if trace.empty:
            raise ValueError(f"{file} has no episode {episode!r}")
    for doubt in doubts(trace):
        print(doubt, file=sys.stderr)
    if plot:
        _plot(trace, plot)

    summary = summarise(trace)
    names = summary["episode"].tolist()
    # Fifteen digits keep every whole count, and drop the rounding in a sum such as 0.1 + 0.2.
    counts = [_written(summary[name], ".15g") for name in ("critical_steps", "total_steps", "subagents")]
    if as_json:
        line = '{{"episode": {}, "critical_steps": {}, "total_steps": {}, "subagents": {}}}'
        print("[" + ",\n ".join(map(line.format, map(json.JSONEncoder().encode, names), *counts)) + "]")
    else:
        parallelism = (summary["total_steps"] / summary["critical_steps"]).fillna(1)
        print("\n".join(table_lines(HEADINGS, names, *counts, _written(parallelism, ".2f"))))


def _written(column: Any, style: str) -> list[str]:
    """Each distinct number is formatted once."""
    codes, distinct = column.factorize()
    texts = [format(number, style) for number in distinct.tolist()]
    return [texts[code] for code in codes.tolist()]


def _plot(trace: Any, path: Path) -> None:
    from parl_lite.viz.gantt import gantt
    from parl_lite.viz.style import FORMATS, save

    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot needs a file name that ends in {', '.join(FORMATS)}, not {path}")
    figure = gantt(trace)
    path.parent.mkdir(parents=True, exist_ok=True)
    save(figure, path)
