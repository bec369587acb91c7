"""Subagents that are small networks, and the rules that they are there to apply."""

import math
from functools import cache

import torch
from torch import Tensor, nn

from parl_lite.seeding import seeded
from parl_lite.worlds.search import SearchSettings

KINDS = SearchSettings().specialists
CLUE, HIDDEN, ANSWERS = 8, 16, 4  # numbers in a clue, width of a subagent, and answers to choose from
BATCH, LEARNING_RATE = 128, 0.01  # of the practice


@cache
def rules(shift: float) -> Tensor:
    """A random matrix for each kind of item, turned by `shift` of a right angle towards another."""
    old, new = torch.randn(2, KINDS, CLUE, ANSWERS, generator=torch.Generator().manual_seed(0))
    return math.cos(shift * math.pi / 2) * old + math.sin(shift * math.pi / 2) * new


def right_answers(clue: Tensor, kind: Tensor, shift: float) -> Tensor:
    """The answer that the kind's rule scores highest. (..., CLUE), (...) -> (...)"""
    return (clue[..., None] * rules(shift)[kind]).sum(-2).argmax(-1)


class Subagents(nn.Module):
    """A network of one hidden layer for each kind of specialist.

    Its weights are the practised ones plus `plasticity` times a learnt change. Adam's steps have the same
    size whatever the gradient's, so that factor is the subagents' share of the learning rate.
    """

    def __init__(self, practice: int, plasticity: float) -> None:
        super().__init__()
        self.plasticity = plasticity
        self.practised = nn.ParameterList(x.clone() for x in _practise(practice)).requires_grad_(False)
        self.change = nn.ParameterList(map(torch.zeros_like, self.practised)).requires_grad_(plasticity > 0)

    def forward(self, clue: Tensor, who: Tensor) -> Tensor:
        """Log-probabilities of each answer. (..., CLUE), (...) -> (..., ANSWERS)"""
        weights = [x + self.plasticity * dx for x, dx in zip(self.practised, self.change, strict=True)]
        return _answer(weights, clue, who)


def _answer(weights: list[Tensor], clue: Tensor, who: Tensor) -> Tensor:
    """All the hidden layers lie side by side, and only that of the one who is asked counts."""
    first, bias, second = weights
    asked = torch.arange(KINDS * HIDDEN, device=who.device) // HIDDEN == who[..., None]
    return ((clue @ first + bias).tanh() * asked @ second).log_softmax(-1)


@cache
@torch.enable_grad()
def _practise(batches: int) -> list[Tensor]:
    """Supervised learning of the unshifted rules, each by its own specialist. Every seed gets the same."""
    with seeded(0, 0):
        width = KINDS * HIDDEN
        weights = [torch.randn(CLUE, width) / CLUE, torch.zeros(width), torch.randn(width, ANSWERS) / HIDDEN]
        optimizer = torch.optim.Adam([x.requires_grad_() for x in weights], LEARNING_RATE)
        for _ in range(batches):
            clue, kind = torch.randn(BATCH, CLUE), torch.randint(KINDS, (BATCH,))
            optimizer.zero_grad()
            nn.functional.nll_loss(_answer(weights, clue, kind), right_answers(clue, kind, 0)).backward()
            optimizer.step()
    return [x.detach() for x in weights]
