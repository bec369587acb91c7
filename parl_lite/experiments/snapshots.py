"""A run that keeps copies of its policy along the way, to see what it was like early in training."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from torch import nn

from parl_lite.experiments.plan import make_plan
from parl_lite.experiments.run import Run, learn, set_up
from parl_lite.trainer import Trainer

EARLY_TO_LATE = (0, 2, 5, 10, 20, 40, 80, 150, 300)  # updates; most happens at the start


class Snapshots:
    """Stands where a run's checkpoints would, and keeps its copies in memory."""

    def __init__(self, trainer: Trainer, updates: Collection[int]) -> None:
        self.trainer, self.updates = trainer, updates
        self.policies: dict[int, nn.Module] = {}
        self.record([])

    def restore(self) -> list[dict[str, Any]]:
        return []

    def record(self, rows: list[dict[str, Any]], sound: bool = True) -> None:
        if self.trainer.updates in self.updates:
            self.policies[self.trainer.updates] = deepcopy(self.trainer.policy)


def train_with_snapshots(
    updates: Collection[int] = EARLY_TO_LATE, **settings: Any
) -> tuple[Run, dict[int, nn.Module]]:
    """The run that `train(**settings)` gives, and its policy after each of `updates` that it reaches."""
    plan = make_plan(settings)
    trainer, _ = set_up(plan, show=False)
    snapshots = Snapshots(trainer, updates)
    return learn(plan, trainer, snapshots, progress=False), snapshots.policies
