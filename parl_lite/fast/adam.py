"""Adam with a row for each run. PyTorch's cannot give each row its own learning rate."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.trainer import Trainer

DECAYS, EPSILON = (0.9, 0.999), 1e-8  # PyTorch's defaults, which the plain loop has
MOMENTS = ("exp_avg", "exp_avg_sq")  # and its names


class Adam(NamedTuple):
    """Each is (R, P), for P parameters a run."""

    weights: Tensor
    mean: Tensor
    square: Tensor


def corrections(steps: range) -> Tensor:
    """What the running means are divided by at these steps, because they began at 0. -> (steps, 2)"""
    return torch.tensor([[1 - decay**number for decay in DECAYS] for number in steps])


def step(adam: Adam, gradient: Tensor, learning_rate: Tensor, correction: Tensor) -> Adam:
    mean = DECAYS[0] * adam.mean + (1 - DECAYS[0]) * gradient
    square = DECAYS[1] * adam.square + (1 - DECAYS[1]) * gradient.square()
    direction = mean / correction[0] / ((square / correction[1]).sqrt() + EPSILON)
    return Adam(adam.weights - learning_rate[:, None] * direction, mean, square)


def gather(trainers: Sequence[Trainer]) -> Adam:
    """The weights and optimiser states of plain trainers, stacked."""
    rows = [[torch.cat([x.detach().flatten() for x in part]) for part in _parts(t)] for t in trainers]
    return Adam(*map(torch.stack, zip(*rows, strict=True)))


@torch.no_grad()
def hand_back(adam: Adam, trainers: Sequence[Trainer], steps: int) -> None:
    """Leave each trainer as its own updates would have, so that it can be saved, scored or trained on."""
    for trainer, *rows in zip(trainers, *adam, strict=True):
        for part, row in zip(_parts(trainer), rows, strict=True):
            for x, values in zip(part, row.split([x.numel() for x in part]), strict=True):
                x.copy_(values.view_as(x))
        for state in trainer.optimizer.state.values():
            state["step"].fill_(steps)


def _parts(trainer: Trainer) -> list[list[Tensor]]:
    """Its parameters and their two moments, which PyTorch would not make until the first step."""
    state = trainer.optimizer.state
    for x in trainer.trainable:
        if not state[x]:
            state[x] = {"step": torch.tensor(0.0)} | {name: torch.zeros_like(x) for name in MOMENTS}
    return [[*trainer.trainable], *([state[x][name] for x in trainer.trainable] for name in MOMENTS)]
