"""The multihop world as the trainer sees it: tasks, the pretrained model to train, and episodes."""

from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch.nn.utils.rnn import pad_sequence

from parl_lite.episodes import Episodes, Player, Tasks
from parl_lite.support.files import sha256
from parl_lite.worlds.multihop import MultihopSettings, pretraining, scripts
from parl_lite.worlds.multihop.rules import Agent, Rollout, Rules, by_episode, f1
from parl_lite.worlds.multihop.tasks import FAMILIES, Vocabulary, draw_tasks
from parl_lite.worlds.multihop.transformer import Decoder, Transformer

SUCCESS = 0.8  # the F1 that counts as one


class MultihopWorld(MultihopSettings):
    """A small transformer answers questions of several hops, alone or through frozen copies of itself."""

    defaults: ClassVar[dict[str, Any]] = {
        "steps": 250,
        "tasks": 8,
        "epochs": 1,
        "learning_rate": 0.0003,
        "eval_tasks": 500,
        "anneal": 0.5,
        "subagent_cap": 8,
    }
    families = FAMILIES
    device = torch.device("cpu")

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        """Every task has new facts, so held-out tasks need only come from another stream of randomness."""
        return draw_tasks(self, self.vocabulary, count)

    def prepare(self, device: torch.device) -> dict[str, Any]:
        self.device = device
        return {"pretrained_sha256": sha256(self._weights_file)}

    def build_policy(self) -> Transformer:
        return pretraining.read_weights(self, self._weights_file)

    @cached_property
    def subagent(self) -> Transformer:
        """The pretrained model again. It belongs to the world, so the optimiser never meets it."""
        return self.build_policy().requires_grad_(False)

    def rollout(self, policy: Transformer, tasks: Tasks) -> Episodes:
        noise = torch.rand(len(tasks["facts"]), self.context).to(tasks["facts"].device)
        return self.play(partial(Decoder, policy, noise), tasks)

    def follow(self, script: scripts.Script, tasks: Tasks) -> Episodes:
        """A scripted orchestrator, with the same subagents."""
        return self.play(scripts.Scripted(script, self.vocabulary), tasks)

    def play(self, orchestrator: Agent, tasks: Tasks) -> Episodes:
        """Their `observations` are the whole `Rollout`, and their `actions` the orchestrator's context."""
        subagent = partial(Decoder, self.subagent.to(tasks["facts"].device), None)
        rollout = Rules(self.budget, self.subagent_limit, self.context).play(orchestrator, subagent, tasks)

        nobody = torch.zeros_like(rollout.end)
        started, finished, sub_steps = nobody, nobody, []
        for team in rollout.teams:
            started = started.index_add(0, team.episode, torch.ones_like(team.episode))
            finished = finished.index_add(0, team.episode, team.finished.long())
            sub_steps.append(by_episode(team.steps, team.episode, len(nobody), 0).T)
        performance = f1(rollout.text.answers, tasks["answers"], len(self.vocabulary))
        return Episodes(
            observations=rollout,
            actions=rollout.text.tokens,
            log_probs=rollout.text.log_probs,
            mask=rollout.text.written,
            decision_stages=rollout.stages,
            main_steps=rollout.main_steps,
            sub_steps=pad_sequence([*sub_steps, nobody[None]]).permute(2, 1, 0),
            subagents=started,
            finished=finished,
            performance=performance,
            success=performance >= SUCCESS,
        )

    def baselines(self, untrained: Transformer) -> dict[str, Player]:
        return {
            "pretrained": partial(self.rollout, untrained),
            "serial": partial(self.follow, scripts.serial),
            "expert": partial(self.follow, scripts.expert),
        }

    @cached_property
    def vocabulary(self) -> Vocabulary:
        self.check()
        return Vocabulary(self)

    @cached_property
    def _weights_file(self) -> Path:
        self.check()
        return pretraining.weights_file(self, self.device)
