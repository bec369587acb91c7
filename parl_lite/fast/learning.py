"""The gradient steps of one update, for many runs. The sum of their losses gives each its own gradient."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.fast import networks
from parl_lite.fast.adam import Adam, step
from parl_lite.fast.deciding import Tokens, Weights, tables
from parl_lite.fast.playing import Decided
from parl_lite.fast.rows import add_up, take
from parl_lite.loss import token_objective


class Dials(NamedTuple):
    """Each run's settings at this update, (R,): tensors, so that a CUDA graph can be given new ones."""

    low: Tensor  # log α
    high: Tensor  # log β
    tau: Tensor
    entropy: Tensor
    learning_rate: Tensor


@torch.enable_grad()
def learn(
    adam: Adam,
    corrections: Tensor,
    dials: Dials,
    decided: Decided,
    advantages: Tensor,
    counted: Tensor,
    *,
    named: Callable[[Tensor], Weights],
    ppo: bool,
    any_entropy: bool,
) -> tuple[Adam, dict[str, Tensor]]:
    """A step for each row of `corrections`, and each run's statistics at the last.

    `advantages` is (R, E), and so is `counted`, which is 1 for an episode to learn from and else 0.
    """
    runs, each = advantages.shape
    episode, row, cell, mask = _end_to_end(decided)
    run = take(torch.arange(runs * each, device=episode.device) // each, episode)

    def by_run(values: Tensor) -> Tensor:
        return add_up(values, episode, runs * each).view(runs, each).sum(1)

    def entropies(found: list[Tensor]) -> Tensor:
        return take(torch.cat([-(x.exp() * x).sum(1).flatten() for x in found]), row)

    mask = mask * take(counted.flatten(), episode)
    tokens = by_run(mask).clamp(min=1)
    share = mask * take(1 / tokens, run)  # of its run's mean
    gains, low, high, tau = take(advantages.flatten(), episode), *(take(x, run) for x in dials[:3])

    for epoch, correction in enumerate(corrections):
        weights = adam.weights.detach().requires_grad_()
        found = tables(named(weights), decided.stages, decided.items)
        log_probs = take(torch.cat([networks.unpack(x).flatten() for x in found]), cell)
        if epoch == 0:  # these weights played the episodes
            old_log_probs = log_probs.detach()
        objective, clipped = token_objective(log_probs - old_log_probs, gains, low, high, tau, ppo)
        total = objective + take(dials.entropy, run) * entropies(found) if any_entropy else objective
        (gradient,) = torch.autograd.grad(-(share * total).sum(), weights)
        adam = step(adam, gradient, dials.learning_rate, correction)

    with torch.no_grad():
        statistics = {"loss": -objective, "entropy": entropies(found), "clip_fraction": clipped}
        return adam, {name: by_run(mask * x) / tokens for name, x in statistics.items()}


def _end_to_end(decided: Decided) -> Tokens:
    """One list for all three tables, in which `row` counts through all their rows and `choice` all cells."""
    rows, cells, parts = 0, 0, []
    for x, (height, width) in zip(decided.tokens, decided.sizes(), strict=True):
        parts.append((x.episode, rows + x.row, cells + x.row * width + x.choice, x.mask))
        rows, cells = rows + height, cells + height * width
    return Tokens(*map(torch.cat, zip(*parts, strict=True)))
