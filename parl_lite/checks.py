"""Input checks for the public equations.

Reading a tensor's values makes a GPU wait and fails under `vmap`, so each equation is split in two:
a `*_kernel` that is only the formula, which the trainer calls, and a public function that checks first.
"""

import math
from typing import Any

import torch
from torch import Tensor


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor as it is; a number, an array or nested lists as a tensor."""
    try:
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be a tensor or a regular array of numbers: {error}") from error


def as_mask(value: Any) -> Tensor:
    """A mask of booleans, from booleans or from zeros and ones."""
    mask = as_tensor(value, "mask")
    require((mask == 0) | (mask == 1), "mask must hold only True and False, or 1 and 0")
    return mask.bool()


def require(holds: Tensor, message: str) -> None:
    """Raise unless every element is true. Tensors on `meta` have no values, and pass."""
    if not holds.is_meta and not holds.all():
        raise ValueError(message)


def all_between(values: Tensor, low: float, high: float) -> bool:
    """Whether every element is finite and in the range. Only the two extremes are read, and NaN is both."""
    if values.is_meta or not values.numel():
        return True
    least, most = (x.item() for x in torch.aminmax(values.detach()))
    return math.isfinite(least) and math.isfinite(most) and low <= least and most <= high


def surely_finite(values: Tensor) -> bool:
    """The quickest look there is. A sum may also overflow, so false only calls for a closer one."""
    return not values.is_meta and math.isfinite(values.detach().sum())


def non_negative(values: Tensor, name: str, hint: str = "") -> None:
    if not all_between(values, 0, math.inf):
        raise ValueError(f"{name} must be finite and not negative{hint}")


def same_shape(**tensors: Tensor) -> None:
    """Refuse to broadcast: (2, 1) beside (2,) would quietly become 2×2."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} is {tuple(tensor.shape)}" for name, tensor in tensors.items())
        raise ValueError(f"shapes must match, but {shapes}")


def within(value: float, name: str, low: float = 0.0, high: float = math.inf) -> None:
    if not (_finite(value) and low <= value <= high):
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")


def positive(value: float, name: str) -> None:
    if not (_finite(value) and value > 0):
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")


def _finite(value: Any) -> bool:
    return hasattr(value, "__float__") and math.isfinite(value)
