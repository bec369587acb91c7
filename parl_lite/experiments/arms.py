"""A sweep's arms: one for each preset at each point of the grid."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from parl_lite.experiments.folder import refuse_changes
from parl_lite.experiments.plan import Plan, identity, label, make_plan
from parl_lite.experiments.presets import REWARDS

MOST_RUNS = 100_000


class Arm(NamedTuple):
    point: dict[str, Any]  # its place in the grid
    plan: Plan  # of its first seed

    @property
    def label(self) -> str:
        return " ".join([label(self.plan.config), *(f"{key}={value}" for key, value in self.point.items())])

    def record(self) -> dict[str, Any]:
        return {"point": self.point, "config": self.plan.config, "sha256": self.plan.sha256}


def make_arms(
    presets: Sequence[str], grid: Mapping[str, Sequence[Any]], seeds: int, settings: Mapping[str, Any]
) -> list[Arm]:
    if not isinstance(seeds, int) or seeds < 1:
        raise ValueError(f"seeds must be a whole number of at least 1, not {seeds}")
    for key, option in (("preset", "a preset option for each"), ("seed", "seeds")):
        if key in grid:
            raise ValueError(f"{key} cannot be in the grid: give {option} instead")
    for key, values in {"presets": presets, **grid}.items():
        if not isinstance(values, list | tuple | range) or (key in grid and not values):
            raise ValueError(f"{key} needs a list of values, not {values!r}")
        if len(set(map(repr, values))) < len(values):
            raise ValueError(f"{key} has the same value twice")
    if math.prod(map(len, grid.values())) * max(len(presets), 1) * seeds > MOST_RUNS:
        raise ValueError(f"this sweep is past the limit of {MOST_RUNS:,} runs")

    arms = []
    for preset, *values in itertools.product(presets or [settings.get("preset", "parl")], *grid.values()):
        point = {key: str(x) if isinstance(x, Path) else x for key, x in zip(grid, values, strict=True)}
        given = {**settings, "preset": preset, **point}
        if not all(isinstance(given.get(name, ""), str) for name in ("world", "reward")):
            raise ValueError("a sweep runs in other processes: name its world and reward as FILE.py:NAME")
        arms.append(Arm(point, make_plan(given)))
    if len(presets) > 1 and not any(arm.plan.config["reward"] in REWARDS for arm in arms):
        raise ValueError(
            "presets do not apply to your own reward; to compare, grid reward=staged,FILE.py:NAME"
        )
    return arms


def stored_arms(stored: dict[str, Any], settings: Mapping[str, Any]) -> list[Arm]:
    return [
        Arm(arm["point"], make_plan({**arm["config"], **settings, **_grid(arm)})) for arm in stored["arms"]
    ]


def refuse_other_arms(folder: Path, stored: dict[str, Any], arms: list[Arm], seeds: int) -> None:
    sizes = {"seeds": stored["seeds"], "the number of arms": len(stored["arms"])}
    refuse_changes(folder, sizes, {"seeds": seeds, "the number of arms": len(arms)})
    for before, (_, plan) in zip(stored["arms"], arms, strict=True):
        refuse_changes(
            folder, identity(before["config"], before["sha256"]), identity(plan.config, plan.sha256)
        )


def _grid(arm: dict[str, Any]) -> dict[str, Any]:
    return {key: arm["config"][key] for key in arm["point"]}
