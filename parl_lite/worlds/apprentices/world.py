"""The apprentices world: the search world's stages, with the delegated items answered by networks."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from parl_lite.episodes import Episodes, Player, Tasks
from parl_lite.worlds import choices
from parl_lite.worlds.apprentices.settings import ApprenticesSettings
from parl_lite.worlds.apprentices.subagents import CLUE, Subagents, right_answers
from parl_lite.worlds.apprentices.team import Team
from parl_lite.worlds.rollout import Act, Work, roll_out, scripted
from parl_lite.worlds.search import baselines, stage
from parl_lite.worlds.search.world import SearchWorld

SEARCH = SearchWorld()


class ApprenticesWorld(ApprenticesSettings):
    """Each item has a clue, from which a subagent works out its answer."""

    prefers_gpu = False
    families = SEARCH.families

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        tasks, clue = SEARCH.draw_tasks(count, held_out), torch.randn(count, SEARCH.items, CLUE)
        return tasks | {"clue": clue, "answer": right_answers(clue, tasks["specialist"], self.shift)}

    def build_policy(self) -> Team:
        return Team(SEARCH.build_policy(), Subagents(self.practice, self.plasticity))

    def rollout(self, policy: Team, tasks: Tasks) -> Episodes:
        return self.play(policy.orchestrator.act, policy.subagents, tasks)

    def baselines(self, untrained: Team) -> dict[str, Player]:
        scripts = (baselines.serial, baselines.expert)
        return {x.__name__: partial(self.play, scripted(x), untrained.subagents) for x in scripts}

    def play(self, act: Act, subagents: Subagents, tasks: Tasks) -> Episodes:
        (count, items), device = tasks["cost"].shape, tasks["cost"].device
        noise = torch.rand(SEARCH.stages, count, 2 + items).to(device)
        luck, answer_noise = torch.rand(2, count, items).to(device)
        # For each item that a subagent has answered: which kind did, what it said, and how likely that was.
        reported, who, answers = torch.zeros_like(tasks["exists"]), tasks["answer"] * 0, tasks["answer"] * 0
        log_probs = torch.zeros_like(luck)

        def answer(clue: Tensor, kind: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
            return choices.sample(subagents(clue, kind), uniform)

        def step(state: stage.State, view: stage.View, action: stage.Action) -> tuple[stage.State, Work]:
            nonlocal reported, who, answers, log_probs
            asked = view.ready & action.delegate[:, None] & (action.specialist < SEARCH.specialists)
            said, log_prob = choices.where_live(asked, answer, tasks["clue"], action.specialist, answer_noise)
            # The search world compares luck with an accuracy: -1 is always right, and 1 never.
            decided = torch.where(asked, torch.where(said == tasks["answer"], -1, 1), luck)
            after, work = stage.step(SEARCH, tasks, decided, state, view, action)

            new = asked & after.answered
            reported, who, answers = reported | new, who + new * action.specialist, answers + new * said
            log_probs = log_probs + new * log_prob
            return after, work

        episodes = roll_out(
            stage.start(tasks),
            noise,
            observe=partial(stage.observe, SEARCH, tasks),
            act=act,
            step=step,
            score=partial(stage.item_f1, tasks),
            success_threshold=SEARCH.success_threshold,
        )
        return replace(
            episodes,
            observations=(episodes, tasks["clue"], who),
            actions=answers,
            log_probs=torch.cat([episodes.log_probs, log_probs], 1),
            mask=torch.cat(
                [episodes.mask, reported & (self.plasticity > 0)], 1
            ),  # frozen, they stay out of the loss
            extras={"reported": reported, "correct": reported & (answers == tasks["answer"])},
        )
