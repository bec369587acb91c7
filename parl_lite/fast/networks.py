"""Many small networks as one matrix product, though each run has its own weights and its own number of rows.

Rows are packed into blocks of a fixed size, and a block holds one run's rows alone. Every product then has
the same shape whatever else is in the batch, and so it rounds in the same way.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.fast.rows import take
from parl_lite.worlds import choices

BLOCK = 64


class Blocks(NamedTuple):
    features: Tensor  # (blocks, F, BLOCK): the long side comes last, where the processor works in vectors
    run: Tensor  # (blocks,) whose weights each needs


def pack(features: Tensor, run: Tensor, runs: int) -> tuple[Blocks, Tensor]:
    """Blocks of rows that come in the order of their runs, and where each row went. (n, F), (n,)"""
    edges = torch.searchsorted(run, torch.arange(runs + 1, device=run.device))
    blocks = (edges.diff() + BLOCK - 1) // BLOCK
    # Where no row is ever dropped, every run has as many as the next.
    total = int(blocks.sum()) if choices.on_cpu(run) else runs * math.ceil(len(run) / runs / BLOCK)
    shift = (blocks.cumsum(0) - blocks) * BLOCK - edges[:-1]
    place = torch.arange(len(run), device=run.device) + take(shift, run)
    width = features.shape[1]
    padded = features.new_zeros(total * BLOCK, width).index_copy_(0, place, features)
    owner = torch.repeat_interleave(blocks, output_size=total)
    return Blocks(padded.view(total, BLOCK, width).mT.contiguous(), owner), place


def forward(weights: Sequence[Tensor], blocks: Blocks) -> Tensor:
    """A network's two layers, whose `weights` are stacked by run. -> (blocks, outputs, BLOCK)"""
    first, first_bias, second, second_bias = (take(x, blocks.run) for x in weights)
    hidden = torch.baddbmm(first_bias[..., None], first, blocks.features).tanh_()
    return torch.baddbmm(second_bias[..., None], second, hidden)


def unpack(table: Tensor) -> Tensor:
    """A row for each place. (blocks, K, BLOCK) -> (blocks × BLOCK, K)"""
    return table.mT.reshape(-1, table.shape[1])
