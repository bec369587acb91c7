"""The reading world: stages put together into episodes."""

import math
from functools import partial
from typing import Any, ClassVar

import torch

from parl_lite.episodes import Episodes, Player, Tasks
from parl_lite.worlds.reading import baselines, squad, stage, tasks
from parl_lite.worlds.reading.policy import Orchestrator
from parl_lite.worlds.reading.reader import Reader
from parl_lite.worlds.reading.settings import ReadingSettings
from parl_lite.worlds.rollout import Act, roll_out, scripted


class ReadingWorld(ReadingSettings):
    """Questions about articles, with a frozen model that reads one paragraph at a time."""

    defaults: ClassVar[dict[str, Any]] = {
        "tasks": 32,
        "lambda_parallel": 0.1,
        "lambda_finish": 0.3,
        "subagent_cap": 4,
    }

    def prepare(self, device: torch.device) -> dict[str, Any]:
        """Do the slow part, every reading that an episode could ask for, and say what was used."""
        articles, left_out = squad.load(self.data or squad.xquad())
        training, held_out = tasks.split(self, articles)
        self.reader = Reader(self.model, device)
        table = tasks.tabulate(tasks.rank(training + held_out, self.paragraphs), self.reader)

        cut = sum(len(article.questions) for article in training)
        self.training_table = {name: x[:cut] for name, x in table.items()}
        self.held_out_table = {name: x[cut:] for name, x in table.items()}
        return {
            "model_sha256": self.reader.fingerprint,
            "training_articles": len(training),
            "training_questions": cut,
            "held_out_articles": len(held_out),
            "held_out_questions": len(table["exists"]) - cut,
            **left_out,
        }

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        return tasks.draw_tasks(self.held_out_table if held_out else self.training_table, count)

    def build_policy(self) -> Orchestrator:
        return Orchestrator(self.hidden, self.budget)

    def rollout(self, policy: Orchestrator, tasks: Tasks) -> Episodes:
        return self.play(policy.act, self.budget, tasks)

    def baselines(self, untrained: Orchestrator) -> dict[str, Player]:
        """`flood` is told no budget, and `oracle` which paragraph each question was written about."""

        def oracle(tasks: Tasks) -> Episodes:
            return self.play(scripted(partial(baselines.hand_over, tasks["source"])), self.budget, tasks)

        return {
            "untrained": partial(self.rollout, untrained),
            "serial": partial(self.play, scripted(baselines.serial), self.budget),
            "top-1": partial(self.play, scripted(partial(baselines.top, 1)), self.budget),
            "top-2": partial(self.play, scripted(partial(baselines.top, 2)), self.budget),
            "flood": partial(self.play, scripted(partial(baselines.top, self.paragraphs)), math.inf),
            "oracle": oracle,
        }

    def play(self, act: Act, budget: float, tasks: Tasks) -> Episodes:
        count, paragraphs = tasks["exists"].flatten(1).shape
        return roll_out(
            stage.start(tasks),
            torch.rand(self.stages, count, 2 + paragraphs).to(tasks["exists"].device),
            observe=partial(stage.observe, tasks, budget),
            act=act,
            step=partial(stage.step, self.briefing),
            score=partial(stage.mean_f1, tasks),
            success_threshold=self.success_threshold,
        )
