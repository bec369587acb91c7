"""A test that seeds a global random generator seeds the student's too. Nothing comes back the other way."""

import random
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

# For each module: how it is seeded, and how its state is read and set.
FUNCTIONS = {
    random.__name__: ("seed", "getstate", "setstate"),
    "numpy.random": ("seed", "get_state", "set_state"),
    "torch": ("manual_seed", "get_rng_state", "set_rng_state"),
}

_seeded: set[str] = set()  # since the last call


def notice_seeding() -> None:
    """In the examiner, for the modules that are loaded."""
    for name, (seed, *_) in FUNCTIONS.items():
        if name in sys.modules and not hasattr(getattr(sys.modules[name], seed), "noticed"):
            setattr(sys.modules[name], seed, _noticed(name, getattr(sys.modules[name], seed)))


def news() -> dict[str, Any]:
    states = {name: getattr(sys.modules[name], FUNCTIONS[name][1])() for name in _seeded}
    _seeded.clear()
    return states


def follow(states: dict[str, Any]) -> None:
    for name, state in states.items():
        getattr(import_module(name), FUNCTIONS[name][2])(state)


def _noticed(name: str, seed: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(seed)
    def function(*arguments: Any, **keywords: Any) -> Any:
        _seeded.add(name)
        return seed(*arguments, **keywords)

    function.noticed = True  # type: ignore[attr-defined]
    return function
