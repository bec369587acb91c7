"""Which loop trains a run: the plain one or a cohort's, compiled or not."""

import os
import sys
from dataclasses import replace
from functools import cache
from typing import Any

from parl_lite.experiments.adapters import OTHER_REWARDS
from parl_lite.experiments.devices import choose_device, present_gpu
from parl_lite.experiments.plan import Plan
from parl_lite.experiments.presets import REWARDS
from parl_lite.fast.compiling import WORTH_IT, missing_compiler
from parl_lite.support.errors import unknown
from parl_lite.worlds.search.world import SearchWorld

VARIABLE, LOOPS = "PARL_LITE_LOOP", ("auto", "plain", "batched", "compiled")

# The rewards that read only outcomes. A user's own may read the decisions, and `shuffled` draws lots.
BATCHED_REWARDS = {*REWARDS, *OTHER_REWARDS} - {"shuffled"}

MOST_RUNS = {"cpu": 32, "cuda": 64}  # in a cohort of the default size; more gain little, and take memory
DEFAULT_SIZE = 128 * 10 * 34 * 32  # episodes × stages × decisions × hidden units


def chosen_loop() -> str:
    loop = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if loop not in LOOPS:
        raise unknown(f"value of {VARIABLE}", loop, LOOPS)
    return loop


def batched(plan: Plan) -> bool:
    """Whether a cohort trains it: always if one can, even alone, so that `train` and `sweep` round alike."""
    built_in = plan.config["reward"] in BATCHED_REWARDS and "reward" not in plan.objects
    unchanged = (
        type(plan.world) is SearchWorld and vars(plan.world).keys() <= SearchWorld.__dataclass_fields__.keys()
    )
    return chosen_loop() != "plain" and built_in and unchanged and plan.device.type in MOST_RUNS


def kind(plan: Plan) -> tuple[Any, ...] | None:
    """Runs of one kind can share a cohort."""
    if not batched(plan):
        return None
    x = plan.settings
    return plan.world, plan.device, x.threads, x.steps, x.tasks, x.group_size, x.epochs, x.clip


def most_runs(plan: Plan) -> int:
    """How many of its kind a cohort takes: fewer if they are large, so that the memory stays level."""
    world, settings = plan.world, plan.settings
    # With several threads, how a sum is split among them would depend on the neighbours.
    if not batched(plan) or not isinstance(world, SearchWorld) or settings.threads > 1:
        return 1
    size = settings.tasks * settings.group_size * world.stages * (2 + world.items) * max(world.hidden, 32)
    most = MOST_RUNS[plan.device.type]
    return max(1, min(most, most * DEFAULT_SIZE // size))


def in_cohort(plan: Plan, runs: int) -> Plan:
    """Runs that are each too small for a GPU may be large enough together."""
    if plan.device.type != "cpu" or present_gpu() != "cuda":
        return plan
    settings, together = plan.settings, max(1, min(runs, most_runs(plan)))
    episodes = together * settings.tasks * settings.group_size
    return replace(plan, device=choose_device(settings.device, plan.world, episodes))


def compiles(plan: Plan, runs: float) -> bool:
    """Whether a process that has this many runs of the plan's kind should compile. A GPU has its graphs."""
    episodes = runs * plan.settings.steps * plan.settings.tasks * plan.settings.group_size
    wanted = chosen_loop() == "compiled" or (chosen_loop() == "auto" and episodes >= WORTH_IT)
    if not wanted or not batched(plan) or plan.device.type != "cpu":
        return False
    if name := missing_compiler():
        _say_once(f"Training uncompiled, since there is no C++ compiler ({name}). The results are the same.")
    return not name


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)
