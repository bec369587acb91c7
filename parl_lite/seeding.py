"""Repeatable runs: a fixed number of threads, and randomness that follows from (seed, update) alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream_of(seed: int, update: int, held_out: bool = False) -> int:
    """Training takes the even streams and evaluation the odd ones."""
    return int(np.random.SeedSequence([seed, update]).generate_state(1)[0]) // 2 * 2 + held_out


@contextmanager
def seeded(seed: int, update: int, held_out: bool = False) -> Iterator[None]:
    """Seed the global generators, and give the caller's own CPU states back afterwards."""
    stream = stream_of(seed, update, held_out)
    with generators_restored():
        random.seed(stream)
        np.random.seed(stream)
        torch.manual_seed(stream)
        yield


@contextmanager
def generators_restored() -> Iterator[None]:
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Small networks gain nothing from more threads, and sums round differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
