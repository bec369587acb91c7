"""The search world's views and actions, as Gymnasium's spaces hold them."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from parl_lite.worlds.search import SearchSettings
from parl_lite.worlds.search.policy import SHARES, stage_features
from parl_lite.worlds.search.stage import Action, View

Observation = dict[str, Any]

DEVIATIONS = 10  # further than PyTorch's normal noise ever goes


def observation_space(world: SearchSettings) -> spaces.Dict:
    items, reach = world.items, DEVIATIONS * world.hint_noise
    largest_budget = world.budget * world.budget_spread**2 + 1
    low = [0, 0, 0, 1 - largest_budget / world.budget, 0]
    high = [items / 8, items / 16, math.log(items + 2), 1.001, 1 + items / world.context]
    return spaces.Dict(
        stage=spaces.Box(np.array(low, np.float32), np.array(high, np.float32)),
        hint=spaces.Box(-reach, 1 + reach, (items, world.specialists)),
        todo=spaces.MultiBinary(items),
        ready=spaces.MultiBinary(items),
    )


def action_space(world: SearchSettings) -> spaces.MultiDiscrete:
    return spaces.MultiDiscrete([2, SHARES] + [world.specialists + 1] * world.items)


def as_observation(world: SearchSettings, view: View) -> Observation:
    """New arrays, with a row for each episode."""
    return {
        "hint": view.hint.numpy().copy(),
        "ready": view.ready.numpy().astype(np.int8),
        "stage": stage_features(world, view).numpy(),
        "todo": view.todo.numpy().astype(np.int8),
    }


def as_action(actions: Any, space: spaces.MultiDiscrete, count: int) -> Action:
    """From a row of `space` for each of `count` episodes."""
    given = np.asarray(actions)
    if given.shape != (count, len(space.nvec)):
        wanted = f"{len(space.nvec)} numbers for each of {count} episode(s)"
        raise ValueError(f"an action needs {wanted}, not the shape {given.shape}")
    if given.dtype.kind not in "biuf" or not ((given >= 0) & (given < space.nvec) & (given % 1 == 0)).all():
        ranges = f"0 or 1, then 0 to {SHARES - 1}, then 0 to {space.nvec[-1] - 1} for each item"
        raise ValueError(f"an action is whole numbers: {ranges}")
    chosen = torch.from_numpy(given.astype(np.int64))
    return Action(chosen[:, 0] == 1, chosen[:, 1] + 1, chosen[:, 2:])
