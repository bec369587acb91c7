"""Picking rows out and adding them up, in the way that suits each device.

A CPU gains by dropping the rows that do not matter. A GPU would have to wait to learn how many are left, so
it keeps them all and every shape stays fixed.
"""

import torch
from torch import Tensor

from parl_lite.worlds import choices


def live(mask: Tensor) -> Tensor:
    """The positions to work on in a flattened mask: on a CPU those that are true, and elsewhere all."""
    if not choices.on_cpu(mask):
        return torch.arange(mask.numel(), device=mask.device)
    return torch.from_numpy(mask.numpy().ravel().nonzero()[0])  # several times quicker than PyTorch's


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, by the quicker operation."""
    if values.requires_grad:  # its gradient is an `add_up`
        return _summable(values).index_select(0, index).to(values.dtype)
    return values.index_select(0, index)


def add_up(values: Tensor, index: Tensor, count: int) -> Tensor:
    """For each of `count` places, the sum of the values whose index names it. (n,), (n,) -> (count,)"""
    summable = _summable(values)
    return summable.new_zeros(count).index_add_(0, index, summable).to(values.dtype)


def _summable(values: Tensor) -> Tensor:
    """A GPU adds in no fixed order. In double precision the order is all but lost in rounding back."""
    return values if choices.on_cpu(values) else values.double()
