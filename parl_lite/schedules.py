"""λ schedules: each maps progress through training, from 0 to 1, to the factor that multiplies a λ.

K2.5 says only that both λ are annealed to 0; the shapes are ours. Progress may be a number or a tensor of
any shape, and past 1 a schedule keeps its last value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from parl_lite import checks

Schedule = Callable[[float], float | Tensor]


def _checked(progress: float | Tensor) -> Tensor:
    if not isinstance(progress, Tensor):
        progress = torch.tensor(progress, dtype=torch.float64)
    checks.non_negative(progress, "progress")
    return progress if progress.is_floating_point() else progress.float()


@dataclass(frozen=True)
class Constant:
    """factor = 1: the bonus never leaves."""

    def __call__(self, progress: float | Tensor) -> Tensor:
        return torch.ones_like(_checked(progress))


@dataclass(frozen=True)
class Linear:
    """factor = max(0, 1 − progress / anneal), where `anneal` is the share of training over which λ falls."""

    anneal: float = 1.0

    def __post_init__(self) -> None:
        checks.positive(self.anneal, "anneal")

    def __call__(self, progress: float | Tensor) -> Tensor:
        return (1 - _checked(progress) / self.anneal).clamp(min=0)


@dataclass(frozen=True)
class Cosine:
    """factor = (1 + cos(π · min(1, progress / anneal))) / 2: slow, then fast, then slow."""

    anneal: float = 1.0

    def __post_init__(self) -> None:
        checks.positive(self.anneal, "anneal")

    def __call__(self, progress: float | Tensor) -> Tensor:
        return (1 + torch.cos(math.pi * (_checked(progress) / self.anneal).clamp(max=1))) / 2


@dataclass(frozen=True)
class Phases:
    """factor = levels[k] in the k-th of as many equal parts of the first `anneal` of training."""

    levels: Sequence[float]
    anneal: float = 1.0

    def __post_init__(self) -> None:
        checks.positive(self.anneal, "anneal")
        checks.positive(len(self.levels), "the number of phases")
        for level in self.levels:
            checks.within(level, "a phase's level")

    def __call__(self, progress: float | Tensor) -> Tensor:
        progress = _checked(progress)
        phase = (progress / self.anneal * len(self.levels)).clamp(max=len(self.levels) - 1).long()
        return progress.new_tensor(self.levels).take(phase)
