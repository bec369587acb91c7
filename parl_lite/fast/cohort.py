"""A cohort: plain trainers that take their updates together. Read its `update` beside `Trainer.update`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from parl_lite.episodes import without_decisions
from parl_lite.fast import adam
from parl_lite.fast.compiling import compiled_rules
from parl_lite.fast.deciding import named
from parl_lite.fast.draws import draw
from parl_lite.fast.graphs import Graphed, send
from parl_lite.fast.learning import Dials, learn
from parl_lite.fast.playing import Outcomes, play, rules
from parl_lite.loss import tied_groups
from parl_lite.trainer import Trainer
from parl_lite.worlds.search.tasks import shape
from parl_lite.worlds.search.world import SearchWorld

#: What fixes the shapes and the code of an update, and so must be the same in all. The rest may differ.
SHARED = ("world", "device", "updates", "tasks", "group_size", "epochs", "ppo")


class Cohort:
    """Each of `arms` is trainers of the search world that differ only in their seeds.

    A run's result does not depend on the others. The trainers' own weights stand still until `hand_back()`.
    """

    def __init__(self, arms: Sequence[Sequence[Trainer]], compiled: bool = False) -> None:
        self.arms, self.trainers = arms, [trainer for arm in arms for trainer in arm]
        self.first = first = self.trainers[0]
        for name in SHARED:
            if any(getattr(trainer, name) != getattr(first, name) for trainer in self.trainers):
                raise ValueError(f"the runs of a cohort must have the same {name}")
        self.world = cast(SearchWorld, first.world)
        self.adam, self.named = adam.gather(self.trainers), partial(named, [x.shape for x in first.trainable])
        self.play: Callable[..., Any] = partial(play, self.world, compiled_rules() if compiled else rules)
        any_entropy = any(trainer.entropy for trainer in self.trainers)
        self.learn: Callable[..., Any] = partial(
            learn, named=self.named, ppo=first.ppo, any_entropy=any_entropy
        )
        if first.device.type == "cuda":
            self.play, self.learn = Graphed(self.play), Graphed(self.learn)

    def update(self) -> dict[str, Tensor]:
        """One update of every run, and the plain loop's statistics as (R,). It never waits for a GPU."""
        first, seeds = self.first, [trainer.seed for trainer in self.trainers]
        draws = send(draw(self.world, seeds, first.updates + 1, first.tasks, first.group_size), first.device)
        decided, outcomes = self.play(self.named(self.adam.weights), draws)

        rewards = self._rewards(outcomes, shape(draws.tasks))  # (R, tasks, group_size)
        tied = tied_groups(rewards)
        advantages = torch.stack([t.advantages(own) for t, own in zip(self.trainers, rewards, strict=True)])

        steps = range(first.updates * first.epochs + 1, (first.updates + 1) * first.epochs + 1)
        corrections, dials, drop_ties = send((adam.corrections(steps), *self._dials()), first.device)
        counted = (1 - drop_ties[:, None] * tied).repeat_interleave(first.group_size, 1)
        self.adam, learnt = self.learn(self.adam, corrections, dials, decided, advantages.flatten(1), counted)

        for trainer in self.trainers:
            trainer.updates += 1
        statistics = {
            "reward": rewards,
            "f1": outcomes.performance,
            "critical_steps": outcomes.clock,
            "subagents": outcomes.subagents,
            "finished": outcomes.finished,
            **learnt,
            "tied_groups": tied,
        }
        return {name: x.view(len(seeds), -1).float().mean(1) for name, x in statistics.items()}

    def hand_back(self) -> None:
        adam.hand_back(self.adam, self.trainers, self.first.updates * self.first.epochs)

    def _rewards(self, outcomes: Outcomes, labels: dict[str, Tensor]) -> Tensor:
        """Each arm's own reward, called once for all its seeds. It sees outcomes, and no decisions."""
        tasks, group_size = self.first.tasks, self.first.group_size
        labels = {name: x.repeat_interleave(group_size) for name, x in labels.items()}
        fields = outcomes._asdict() | {"success": outcomes.performance >= self.world.success_threshold}
        del fields["clock"]
        rewards, end = [], 0
        for arm in self.arms:
            start, end = end, end + len(arm) * tasks * group_size
            own, extras = ({name: x[start:end] for name, x in part.items()} for part in (fields, labels))
            rewards.append(arm[0].reward(without_decisions(**own, extras=extras), arm[0].progress).float())
        return torch.cat(rewards).view(-1, tasks, group_size)

    def _dials(self) -> tuple[Dials, Tensor]:
        rows = []
        for trainer, *others in self.arms:
            low, high = map(math.log, trainer.clip_range(trainer.progress))
            row = [low, high, trainer.tau, trainer.entropy_now, trainer.learning_rate, trainer.drop_ties]
            rows += [row] * (1 + len(others))
        *dials, drop_ties = torch.tensor(rows).T.contiguous()
        return Dials(*dials), drop_ties
