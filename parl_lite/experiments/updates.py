"""Taking runs through their updates, alone or in a cohort, and logging each."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol

import torch
from torch import Tensor

from parl_lite.evaluation import finish_rate
from parl_lite.experiments import loops
from parl_lite.experiments.plan import Plan
from parl_lite.fast.cohort import Cohort
from parl_lite.seeding import threads
from parl_lite.trainer import Trainer

STRIDE = 10  # updates between two looks at a cohort's statistics, since a look makes a GPU wait

Row = dict[str, Any]  # a line of the log, which holds no times, so that equal runs have equal logs


class Keeper(Protocol):
    """Keeps a run's progress: `restore` gives its log so far, and `record` is told of its latest updates.

    Unless they are `sound`, the weights have gone on past those updates to one that failed.
    """

    def restore(self) -> list[Row]: ...
    def record(self, rows: list[Row], sound: bool) -> None: ...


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
        if self.error:
            return
        good = []
        for row in rows:
            if broken := [x for x in row if not x.startswith("lambda") and not math.isfinite(row[x])]:
                cause = f"the {broken[0]} is {row[broken[0]]} at update {row['update']}"
                self.error = ValueError(f"{cause}, so training has stopped")
                break
            good.append(row | {"finish_rate": finish_rate(row["finished"], row["subagents"])})
        self.log += good
        if self.keeper:
            self.keeper.record(good, sound=not self.error)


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
            rows = _advance(loop, arms, min(STRIDE if len(learners) > 1 else 1, first.steps - first.updates))
            for learner, own in zip(chain(*arms), rows, strict=True):
                learner.record(own)
            report(first.updates)


def _advance(loop: Cohort | PlainLoop, arms: list[list[Learner]], updates: int) -> list[list[Row]]:
    """Each run's rows for the next few updates."""
    rows: list[list[Row]] = [[] for _ in chain(*arms)]
    taken = []
    for _ in range(updates):
        each = iter(rows)
        for arm in arms:
            shared = _before_an_update(arm[0])
            for _ in arm:
                next(each).append(dict(shared))
        statistics = loop.update()
        taken.append(torch.stack(list(statistics.values()), 1))
    loop.hand_back()
    for own, values in zip(rows, torch.stack(taken, 1).tolist(), strict=True):  # (runs, updates, statistics)
        for row, numbers in zip(own, values, strict=True):
            row.update(zip(statistics, numbers, strict=True))
    return rows


def _before_an_update(learner: Learner) -> Row:
    row: Row = {"update": learner.trainer.updates + 1}
    if hasattr(reward := learner.plan.reward, "lambdas"):
        row["lambda_parallel"], row["lambda_finish"] = reward.lambdas(learner.trainer.progress)
    return row
