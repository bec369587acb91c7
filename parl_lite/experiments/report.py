"""Runs as a table of held-out scores, with the baselines below."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from parl_lite.evaluation import SCORES, Scores
from parl_lite.experiments.statistics import mean_and_margin
from parl_lite.support.terminal import format_table

HEADINGS = ("", "F1", "critical steps", "subagents", "finish rate")
DIGITS = (3, 1, 1, 2)


def score_table(runs: Sequence[Any]) -> str:
    """A row for each arm. Over several seeds a cell is the mean ± half of its 95% interval."""
    arms: dict[str, list[Scores]] = defaultdict(list)
    for run in runs:
        arms[run.label].append(run.eval)
    rows = [_row(name, scores) for name, scores in (arms | _baselines(runs)).items()]

    seeds = sorted({len(scores) for scores in arms.values()})
    title = f"Scores on {runs[0].config['eval_tasks']:,} held-out tasks"
    if seeds != [1]:
        counts = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        title += f": mean ± 95% interval over {counts} seeds"
    return f"{title}\n{format_table(HEADINGS, rows)}"


def _baselines(runs: Sequence[Any]) -> dict[str, list[Scores]]:
    """Each baseline once, or once for each point of the grid if the grid changes it."""
    found: dict[str, dict[str, dict[int, Scores]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        place = "".join(f" {key}={value}" for key, value in getattr(run, "point", {}).items())
        for name, scores in run.baselines.items():
            found[name][place][run.config["seed"]] = scores

    rows = {}
    for name, places in found.items():
        first = next(iter(places.values()))
        for place, by_seed in ({"": first} if all(x == first for x in places.values()) else places).items():
            scores = list(by_seed.values())
            rows[f"{name}{place} (baseline)"] = scores[:1] if all(x == scores[0] for x in scores) else scores
    return rows


def _row(name: str, scores: list[Scores]) -> list[str]:
    cells = [name]
    for score, digits in zip(SCORES, DIGITS, strict=True):
        values = [each[score] for each in scores if each[score] is not None]
        if not values:
            cells.append("-")
            continue
        mean, margin = mean_and_margin(values)
        cell = f"{mean:.{digits}f}" if margin is None else f"{mean:.{digits}f} ± {margin:.{digits}f}"
        cells.append(cell if len(values) == len(scores) else f"{cell} (n={len(values)})")
    return cells
