"""`parl-lite steps`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from parl_lite.tables import format_table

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
    names, critical, total, subagents = (summary[column].tolist() for column in summary)
    rows = zip(names, map(_number, critical), map(_number, total), subagents, strict=True)
    if as_json:
        line = '{{"episode": {}, "critical_steps": {}, "total_steps": {}, "subagents": {}}}'
        print("[" + ",\n ".join(line.format(json.dumps(name), *rest) for name, *rest in rows) + "]")
    else:
        ratios = (f"{t / c if c else 1:.2f}" for c, t in zip(critical, total, strict=True))
        print(
            format_table(
                HEADINGS, [(e, c, t, str(n), r) for (e, c, t, n), r in zip(rows, ratios, strict=True)]
            )
        )


def _number(steps: float) -> str:
    """Fifteen digits keep every whole count, and drop the rounding in a sum such as 0.1 + 0.2."""
    return f"{steps:.15g}"


def _plot(trace: Any, path: Path) -> None:
    from parl_lite.viz.gantt import gantt
    from parl_lite.viz.style import FORMATS, save

    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot needs a file name that ends in {', '.join(FORMATS)}, not {path}")
    figure = gantt(trace)
    path.parent.mkdir(parents=True, exist_ok=True)
    save(figure, path)
