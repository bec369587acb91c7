"""Parallel-Agent Reinforcement Learning, small enough to read and to train on a laptop.

Only the names on the book's API page are public. Those in `__all__` are imported on first use, so that a
command which needs no PyTorch does not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parl_lite.episodes import Episodes, World
    from parl_lite.experiments.run import Run, train
    from parl_lite.experiments.swarms import SwarmRun, swarm
    from parl_lite.experiments.sweeps import Sweep, sweep
    from parl_lite.loss import group_advantages, token_clip_loss
    from parl_lite.metrics import critical_steps, parallelism, total_steps
    from parl_lite.open_parl import CriticalStepsMetric, PARLReward
    from parl_lite.rewards import ConvexReward, StagedReward, finish_reward, instantiation_reward
    from parl_lite.schedules import Constant, Cosine, Linear, Phases

__version__ = "0.2.0"

__all__ = [
    "Constant",
    "ConvexReward",
    "Cosine",
    "CriticalStepsMetric",
    "Episodes",
    "Linear",
    "PARLReward",
    "Phases",
    "Run",
    "StagedReward",
    "SwarmRun",
    "Sweep",
    "World",
    "critical_steps",
    "finish_reward",
    "group_advantages",
    "instantiation_reward",
    "parallelism",
    "swarm",
    "sweep",
    "token_clip_loss",
    "total_steps",
    "train",
]

# Lightest first: asking for an equation must not load the experiments.
_MODULES = (
    "schedules",
    "metrics",
    "loss",
    "rewards",
    "episodes",
    "open_parl",
    "experiments.run",
    "experiments.sweeps",
    "experiments.swarms",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})
