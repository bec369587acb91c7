"""On a GPU: sending tensors without waiting, and launching thousands of small kernels as one CUDA graph."""

import gc
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

WARM_UPS = 3  # libraries set themselves up on their first calls, which a graph must not hold


def send(tensors: Any, device: torch.device) -> Any:
    """A copy from pinned memory is queued, so the CPU goes on to draw the next update."""

    def one(x: Tensor) -> Tensor:
        return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else x.to(device)

    return tensors if device.type == "cpu" else tree_map(one, tensors)


class Graphed:
    """A pure function of tensors with fixed shapes, recorded at its first call and replayed after that.

    A graph reads and writes fixed addresses. So arguments are copied in, and each result replaces the last.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.graph: Any = None
        self.failed = False

    def __call__(self, *arguments: Any) -> Any:
        if self.graph is None and not self.failed:
            self._warm_up(arguments)
            self._record(arguments)
        if self.failed:
            return self.function(*arguments)
        for fixed, new in zip(tree_leaves(self.arguments), tree_leaves(arguments), strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.result

    def _warm_up(self, arguments: Any) -> None:
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(WARM_UPS):
                self.function(*arguments)
        torch.cuda.current_stream().wait_stream(aside)

    def _record(self, arguments: Any) -> None:
        graph, fixed = torch.cuda.CUDAGraph(), tree_map(torch.clone, arguments)
        gc.collect()  # freeing an older graph in the middle of this recording would spoil it
        try:
            # The outer context puts the stream back, which the inner does not do if it fails.
            with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
                self.result = self.function(*fixed)
            self.graph, self.arguments = graph, fixed
        except RuntimeError as error:
            self.failed = True
            print(f"Training without CUDA graphs, which failed: {error}", file=sys.stderr)
