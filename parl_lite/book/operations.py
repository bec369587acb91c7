"""Counting tensor operations, which unlike timing them gives the same answer on every machine."""

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class _Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not function.is_view
        return function(*args, **kwargs or {})


def operations(function: Callable[[], Any]) -> int:
    """Those that a call runs, forward and backward. Taking a view is not counted."""
    with _Counter() as counter:
        function()
    return counter.count
