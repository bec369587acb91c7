"""Taking runs through their updates, alone or in a cohort, and logging each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from parl_lite.evaluation import finish_rate
from parl_lite.experiments import loops
from parl_lite.experiments.plan import Plan
from parl_lite.fast.cohort import Cohort
from parl_lite.trainer import Trainer

STRIDE = 10  # updates between two looks at a cohort's statistics, since a look makes a GPU wait

Row = dict[str, Any]  # a line of the log, which holds no times, so that equal runs have equal logs


class Keeper(Protocol):
    """Keeps a run's progress: `restore` gives its log so far, and `record` is told of its latest updates."""

    def restore(self) -> list[Row]: ...
    def record(self, rows: list[Row]) -> None: ...


@dataclass
class Learner:
    """A run in training."""

    plan: Plan
    trainer: Trainer
    keeper: Keeper | None = None
    log: list[Row] = field(init=False)
    error: Exception | None = None

    def __post_init__(self) -> None:
        self.log = self.keeper.restore() if self.keeper else []

    def record(self, rows: list[Row]) -> None:
        """A run that fails keeps its error, and does not stop its cohort."""
        try:
            if self.error is None:
                self.log += map(_checked, rows)
                if self.keeper:
                    self.keeper.record(self.log[-len(rows) :])
        except (ValueError, OSError) as error:
            self.error = error


@dataclass
class PlainLoop:
    """One trainer, with a cohort's two methods."""

    trainer: Trainer

    def update(self) -> dict[str, Tensor]:
        return {name: x.float()[None] for name, x in self.trainer.update().items()}

    def hand_back(self) -> None:
        pass


def take_updates(learners: Sequence[Learner], report: Callable[[int], None], compiled: bool = False) -> None:
    """All that are left, for one run, or for several of one kind that have come equally far."""
    by_settings = defaultdict(list)
    for learner in learners:
        by_settings[str(learner.plan.config | {"seed": None})].append(learner)
    arms, plan, first = list(by_settings.values()), learners[0].plan, learners[0].trainer
    trainers = [[learner.trainer for learner in arm] for arm in arms]
    loop = Cohort(trainers, compiled) if loops.batched(plan) else PlainLoop(first)

    report(first.updates)
    with threads(plan.settings.threads):
        while first.updates < first.steps and not all(learner.error for learner in learners):
            lambdas, taken = [], []
            for _ in range(min(STRIDE if len(learners) > 1 else 1, first.steps - first.updates)):
                lambdas.append([row for arm in arms for row in [_before_an_update(arm[0])] * len(arm)])
                statistics = loop.update()
                taken.append(torch.stack(list(statistics.values()), 1))
            loop.hand_back()
            in_order = (learner for arm in arms for learner in arm)
            for number, (learner, values) in enumerate(
                zip(in_order, torch.stack(taken, 1).tolist(), strict=True)
            ):
                pairs = zip(lambdas, values, strict=True)
                learner.record([x[number] | dict(zip(statistics, y, strict=True)) for x, y in pairs])
            report(first.updates)


def _before_an_update(learner: Learner) -> Row:
    row: Row = {"update": learner.trainer.updates + 1}
    if hasattr(reward := learner.plan.reward, "lambdas"):
        row["lambda_parallel"], row["lambda_finish"] = reward.lambdas(learner.trainer.progress)
    return row


def _checked(row: Row) -> Row:
    for name, value in row.items():
        if not name.startswith("lambda") and not math.isfinite(value):
            raise ValueError(f"the {name} is {value} at update {row['update']}, so training has stopped")
    return row | {"finish_rate": finish_rate(row["finished"], row["subagents"])}


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Small networks gain nothing from more threads, and sums round differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
