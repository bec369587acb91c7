"""Three made-up episodes of one task, to put different rewards to."""

import torch

from parl_lite.episodes import Episodes, without_decisions

NAMES = ("serial", "spurious", "good")


def three_episodes() -> Episodes:
    """They have only what PARL's rewards look at: no decisions and no steps."""
    f1, nothing = torch.tensor([0.6, 0.5, 0.9]), torch.zeros(3, 0)
    return without_decisions(
        subagents=torch.tensor([0, 24, 6]),
        finished=torch.tensor([0, 6, 6]),
        performance=f1,
        success=f1 >= 0.8,
        main_steps=nothing,
        sub_steps=nothing[..., None],
    )
