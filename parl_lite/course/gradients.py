"""Gradients through a call into another process: going backwards is one more call.

This is apart from the link so that an assignment with no tensors never loads PyTorch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class _Call(torch.autograd.Function):
    """Puts results that have been computed elsewhere into this process's graph, in place."""

    @staticmethod
    def forward(ctx: Any, backward: Callable[..., Any], count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.backward_elsewhere = backward
        ctx.set_materialize_grads(False)
        ctx.mark_dirty(*tensors[count:])
        return tensors[count:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Any, ...]:
        return None, None, None, *ctx.backward_elsewhere(*gradients), *[None] * len(gradients)


def join(inputs: list[Tensor], results: list[Tensor], backward: Callable[..., Any]) -> None:
    """A result may depend only on weights in the other process, so one more input always takes a gradient."""
    with torch.enable_grad():
        _Call.apply(backward, len(inputs) + 1, torch.empty(0, requires_grad=True), *inputs, *results)


class Graph:
    """The called side's part. An argument that was computed from others hangs from a leaf of its own here."""

    def __init__(self, arguments: list[tuple[Tensor, bool]]) -> None:
        self.leaves = [torch.zeros_like(x).requires_grad_() if computed else x for x, computed in arguments]
        self.computed = [computed for _, computed in arguments]
        for (argument, computed), leaf in zip(arguments, self.leaves, strict=True):
            if computed:
                join([leaf], [argument], lambda gradient: [gradient])

    def left_over(self) -> list[Tensor | None]:
        """What a `backward()` inside the call sent to those arguments, for the caller to pass on."""
        return [
            leaf.grad if computed else None for leaf, computed in zip(self.leaves, self.computed, strict=True)
        ]

    def backward_from(self, results: list[Tensor]) -> Callable[..., Any]:
        def backward(*gradients: Tensor | None) -> list[Tensor | None]:
            kept = [leaf.grad for leaf in self.leaves]
            for leaf in self.leaves:
                leaf.grad = None
            used = [(x, y) for x, y in zip(results, gradients, strict=True) if y is not None]
            torch.autograd.backward([x for x, _ in used], [x for _, x in used], retain_graph=True)
            found = [leaf.grad for leaf in self.leaves]
            for leaf, gradient in zip(self.leaves, kept, strict=True):
                leaf.grad = gradient
            return found

        return backward
