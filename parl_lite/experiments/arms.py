"""A sweep's arms: one for each preset at each point of the grid, and one for a reward that has no presets."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from parl_lite.experiments.folder import refuse_changes
from parl_lite.experiments.plan import Plan, identity, label, make_plan
from parl_lite.experiments.presets import REWARDS
from parl_lite.experiments.world_settings import as_json

MOST_RUNS = 100_000


class Arm(NamedTuple):
    point: dict[str, Any]  # its place in the grid
    plan: Plan  # of its first seed

    def record(self) -> dict[str, Any]:
        return {"point": self.point, "config": self.plan.config, "sha256": self.plan.sha256}


def labels(arms: Sequence[Arm]) -> list[str]:
    """Each arm's name and place in the grid. Its reward is left out if the name says which that is."""
    rewards = {(label(arm.plan.config), arm.plan.config["reward"]) for arm in arms}
    names = [name for name, _ in rewards]

    def of(arm: Arm) -> str:
        name = label(arm.plan.config)
        said = arm.plan.config["reward"] not in REWARDS and names.count(name) == 1
        return " ".join(
            [name, *(f"{key}={x}" for key, x in arm.point.items() if not (said and key == "reward"))]
        )

    return [of(arm) for arm in arms]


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
        if len(_distinct(values)) < len(values):
            raise ValueError(f"{key} has the same value twice")
    if math.prod(map(len, grid.values())) * max(len(presets), 1) * seeds > MOST_RUNS:
        raise ValueError(f"this sweep is past the limit of {MOST_RUNS:,} runs")

    arms = []
    named: list[str | None] = [*presets] or [None]  # with none, the world has its own
    for preset, *values in itertools.product(named, *grid.values()):
        point = dict(zip(grid, values, strict=True))
        plan = make_plan({**settings, **({} if preset is None else {"preset": preset}), **point})
        if len(presets) > 1 and plan.config["reward"] not in REWARDS:  # it is run once, under none of them
            if preset != presets[0]:
                continue
            plan = make_plan({**settings, **point})
            plan.notes.append(f"Presets do not apply to the reward {label(plan.config)}, so it is run once.")
        if plan.objects:
            advice = "give plain values, and name code as FILE.py:NAME"
            raise ValueError(f"{plan.objects[0]} cannot be sent to a sweep's processes: {advice}")
        arms.append(Arm(as_json(point), plan))
    return arms


def arms_again(
    folder: Path,
    stored: dict[str, Any],
    presets: Sequence[str],
    grid: Mapping[str, Sequence[Any]],
    seeds: int,
    settings: Mapping[str, Any],
) -> list[Arm]:
    """The arms of a stored sweep. Whatever is given again must agree with it."""
    records = stored["arms"]
    named = _distinct([arm["config"]["preset"] for arm in records if arm["config"]["reward"] in REWARDS])
    before = {
        "seeds": stored["seeds"],
        "the list of presets": named or list(presets),
        "the grid": {key: _distinct([arm["point"][key] for arm in records]) for key in records[0]["point"]},
    }
    again = {
        "seeds": seeds,
        "the list of presets": list(presets) or before["the list of presets"],
        "the grid": as_json(grid) or before["the grid"],
    }
    refuse_changes(folder, before, again)

    arms = []
    for record in records:
        config = record["config"]
        varied = {key: config[key] for key in record["point"]}
        if presets:
            varied["preset"] = config["preset"] if len(presets) > 1 else presets[0]
        plan = make_plan({**config, **settings, **varied})
        refuse_changes(folder, identity(config, record["sha256"]), identity(plan.config, plan.sha256))
        arms.append(Arm(record["point"], plan))
    return arms


def varied(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings that are not the same in all."""
    return [key for key, value in configs[0].items() if any(config[key] != value for config in configs)]


def _distinct(values: Sequence[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
