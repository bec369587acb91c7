"""Teaching the form of a call before RL, and nothing about when to make which.

Every example is shown twice, once done alone and once delegated, so the model is left to guess. Its
results are the answers to other questions, so all that can be learnt from them is to copy a result.
"""

import random
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import torch

from parl_lite.llm.episode import Outcome
from parl_lite.support.terminal import progress_bar
from parl_lite.worlds.language import chats, library, scripts
from parl_lite.worlds.language.policy import Writer

LEARNING_RATE = 2e-3
ROUND, MOST_ROUNDS = 10, 30  # gradient steps between checks, and checks
CHECKED = 32  # tasks in a check


def well_formed(outcomes: Sequence[Outcome]) -> float:
    """The share of calls that could be read. An episode with no call at all counts as one that could not."""
    return sum(x.calls - x.malformed for x in outcomes) / sum(max(x.calls, 1) for x in outcomes)


def warm_start(policy: Writer, world: Any, rollout_fun: Any) -> dict[str, Any]:
    """Train the adapter, and say for how long and to what share of well-formed calls."""
    pretend, training = copy(world), world.parts.training
    pretend.search = library.as_tool(lambda _: random.choice(training).answers[0])
    pretend.subagent = library.as_subagent(lambda _: random.choice(training).answers[0])
    policy.temperature = 1  # so the check is stricter than training will be
    optimizer = torch.optim.Adam([p for p in policy.parameters() if p.requires_grad])

    def prompts(count: int) -> list[str]:
        return list(world.prompts_of(world.draw_tasks(count, False)))

    def learn(steps: int, first_rate: float) -> None:
        with progress_bar("warm start", steps) as report:
            for step in range(steps):
                shown = [scripts.alone] * 2 + [scripts.delegating] * 2
                play = partial(rollout_fun, pretend, prefix_list=prompts(2) * 2)
                examples = [record.segments for record in chats.follow(shown, play, policy)[1]]
                optimizer.param_groups[0]["lr"] = first_rate * (1 - step / steps)
                optimizer.zero_grad()
                (-policy.score_segments(examples)[0].sum(1).mean()).backward()
                torch.nn.utils.clip_grad_norm_(policy.parameters(), 1)
                optimizer.step()
                report(step + 1)

    if world.warm_steps:
        learn(world.warm_steps, LEARNING_RATE)
    if not world.well_formed:
        return {"warm_start_steps": world.warm_steps}
    for rounds in range(MOST_ROUNDS):
        play = partial(rollout_fun, pretend, prefix_list=prompts(CHECKED))
        if (share := well_formed(chats.sample(policy, play, CHECKED)[0])) >= world.well_formed:
            return {"warm_start_steps": world.warm_steps + rounds * ROUND, "well_formed_calls": share}
        learn(ROUND, LEARNING_RATE / 2)
    raise ValueError(
        f"the warm start got only {share:.0%} of calls well formed; try more layers or max_tokens"
    )
