"""What a function may change in an argument, so that its caller, in another process, sees the change too."""

import random
from collections import deque
from itertools import chain
from typing import Any

import numpy as np

from parl_lite.course.arrays import is_a, tensor_parts


def contents(value: Any) -> list[Any]:
    """All that `fill` needs to make another object of its type equal to it."""
    if isinstance(value, dict):
        return list(chain(*value.items()))
    if isinstance(value, list | set | deque):
        return list(value)
    if is_a(value, "torch", "Tensor"):
        return [value.detach().clone(), value.grad if value.is_leaf else None]
    if isinstance(value, np.ndarray) or is_a(value, "pandas", "DataFrame", "Series"):
        return [value.copy()]
    if is_a(value, "torch.optim", "Optimizer"):
        return [value.state_dict()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, random.Random):
        return [value.getstate()]
    if is_a(value, "torch", "Generator"):
        return [value.get_state()]
    names = vars(value) if hasattr(value, "__dict__") else value.__dataclass_fields__
    return list(chain(*((name, getattr(value, name)) for name in names)))


def fill(value: Any, items: list[Any]) -> None:
    pairs = zip(items[::2], items[1::2], strict=True)
    if isinstance(value, dict):
        value.clear()
        for key, item in pairs:
            value[key] = item
    elif isinstance(value, list | set | deque):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(items)
    elif is_a(value, "torch", "Tensor"):
        _fill_tensor(value, *items)
    elif isinstance(value, np.ndarray):
        value[...] = items[0]
    elif is_a(value, "pandas", "DataFrame", "Series"):
        type(value).__init__(value, items[0])
    elif is_a(value, "torch.optim", "Optimizer"):
        value.load_state_dict(items[0])
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = items[0]
    elif isinstance(value, random.Random):
        value.setstate(items[0])
    elif is_a(value, "torch", "Generator"):
        value.set_state(items[0])
    else:
        for name, item in pairs:
            if name.startswith("__") or callable(getattr(type(value), name, None)):
                raise ValueError(f"{name} is not an attribute that holds data")
            object.__setattr__(value, name, item)


def has_state(value: Any) -> bool:
    """Of the objects that are not made of plain parts, these are the ones whose changes are sent back."""
    generator = isinstance(value, np.random.Generator | random.Random) or is_a(value, "torch", "Generator")
    return (
        generator or is_a(value, "torch.optim", "Optimizer") or is_a(value, "pandas", "DataFrame", "Series")
    )


class Snapshot:
    """To tell later whether an object has changed."""

    def __init__(self, value: Any) -> None:
        self.value, self.before = value, self._look(value)

    def changed(self) -> bool:
        if is_a(self.value, "pandas", "DataFrame", "Series"):
            return not self.value.equals(self.before[0])
        now = self._look(self.value)
        same = (
            a is b or (type(a) is type(b) is bytes and a == b) for a, b in zip(now, self.before, strict=False)
        )
        return len(now) != len(self.before) or not all(same)

    @staticmethod
    def _look(value: Any) -> list[Any]:
        if is_a(value, "torch", "Tensor"):
            tensors = [value, value.grad] if value.is_leaf and value.grad is not None else [value]
            return [repr(value.shape).encode(), *(tensor_parts(x)[2] for x in tensors)]
        return [value.tobytes()] if isinstance(value, np.ndarray) else contents(value)


def _fill_tensor(tensor: Any, values: Any, gradient: Any) -> None:
    import torch

    if values.shape != tensor.shape:
        tensor.data = values.to(tensor.dtype)
    elif tensor_parts(values) != tensor_parts(tensor):
        with torch.no_grad():
            tensor.copy_(values)
    if tensor.is_leaf and tensor.requires_grad:
        tensor.grad = gradient
