"""The crowd world: its rules put together into episodes."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from parl_lite.episodes import Episodes, Player, Tasks
from parl_lite.worlds.crowd import rules
from parl_lite.worlds.crowd.policy import Foreman
from parl_lite.worlds.crowd.settings import CrowdSettings
from parl_lite.worlds.crowd.tasks import draw_lengths, draw_tasks

SUCCESS = 0.8  # the F1 that counts as one


class CrowdWorld(CrowdSettings):
    """One long list, and one decision: how many subagents to start, in how many teams."""

    prefers_gpu = False
    defaults: ClassVar[dict[str, Any]] = {"subagent_cap": 100}

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        return draw_tasks(self, draw_lengths(self, count))

    def build_policy(self) -> Foreman:
        return Foreman(self.overlap)

    def rollout(self, policy: Foreman, tasks: Tasks) -> Episodes:
        length = tasks["length"]
        chosen, log_probs = policy.act(length, torch.rand(len(length), 2).to(length.device))
        teams, crew = (
            torch.tensor(options).to(length.device)[place]
            for options, place in zip((rules.TEAMS, rules.CREWS), chosen.T, strict=True)
        )
        mask = torch.tensor([self.overlap, True]).to(length.device).expand_as(chosen)
        return replace(self.play(crew, teams, tasks), actions=chosen, log_probs=log_probs, mask=mask)

    def baselines(self, untrained: Foreman) -> dict[str, Player]:
        return {"serial": partial(self.play, 0, 1), "hundred": partial(self.play, 100, 1)}

    def play(self, subagents: Tensor | int, teams: Tensor | int, tasks: Tasks) -> Episodes:
        """With these numbers, for each task or for all. All chance is drawn on the CPU."""
        length = tasks["length"]
        subagents, teams = subagents + 0 * length, teams + 0 * length
        shift = rules.work(self, tasks, subagents, teams)
        luck = torch.rand(shift.looked_up.shape).to(length.device)
        herd = torch.rand(len(length), 2, self.rows).to(length.device)
        votes = rules.count_votes(self, tasks, shift.looked_up, luck, herd)
        performance, none = rules.item_f1(tasks, votes), luck[:, 0, :0]
        return Episodes(
            observations=length,
            actions=None,
            log_probs=none,
            mask=none.bool(),
            main_steps=shift.main_steps[:, None],
            sub_steps=shift.sub_steps[:, None],
            subagents=subagents,
            finished=shift.finished,
            performance=performance,
            success=performance >= SUCCESS,
            extras={"teams": torch.minimum(teams, subagents.clamp(min=1)), "votes": votes},
        )
