"""The search world: stages put together into episodes."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from parl_lite.episodes import Episodes, Tasks
from parl_lite.evaluation import Player
from parl_lite.other_rewards import paravt_budgets
from parl_lite.worlds.rollout import Act, roll_out, scripted
from parl_lite.worlds.search import baselines, imitation, stage
from parl_lite.worlds.search.policy import Orchestrator
from parl_lite.worlds.search.settings import SearchSettings
from parl_lite.worlds.search.tasks import FAMILIES, draw_tasks, shape


class SearchWorld(SearchSettings):
    """Simulated lookups by simulated specialists: no download, and seconds on a CPU."""

    prefers_gpu = False
    families = FAMILIES

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        tasks = draw_tasks(self, count)  # the supply is endless, and evaluation draws on its own streams
        if self.budget_spread > 1 and not held_out:
            tasks["budget"] = paravt_budgets(count, self.budget, self.budget_spread)
        return tasks

    def build_policy(self) -> Orchestrator:
        policy = Orchestrator(self)
        if self.imitation:
            imitation.imitate(
                policy, lambda act: self.play(act, draw_tasks(self, imitation.TASKS)), self.imitation
            )
        return policy

    def rollout(self, policy: Orchestrator, tasks: Tasks) -> Episodes:
        return replace(self.play(policy.act, tasks), extras=shape(tasks))

    def baselines(self, untrained: Orchestrator) -> dict[str, Player]:
        scripts = (baselines.serial, baselines.expert, baselines.flood)
        return {script.__name__: partial(self.play, scripted(script)) for script in scripts}

    def draw_chance(self, count: int, items: int) -> tuple[Tensor, Tensor]:
        """Uniform noise for each decision of each stage, and the luck of each item's answer."""
        return torch.rand(self.stages, count, 2 + items), torch.rand(count, items)

    def play(self, act: Act, tasks: Tasks) -> Episodes:
        """All chance is drawn first, on the CPU, so every device plays the same episodes."""
        noise, luck = (x.to(tasks["cost"].device) for x in self.draw_chance(*tasks["cost"].shape))
        return roll_out(
            stage.start(tasks),
            noise,
            observe=partial(stage.observe, self, tasks),
            act=act,
            step=partial(stage.step, self, tasks, luck),
            score=partial(stage.item_f1, tasks),
            success_threshold=self.success_threshold,
        )
