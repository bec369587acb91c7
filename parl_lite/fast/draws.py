"""One update's tasks and chance for many seeds: the very numbers that the plain loop draws for each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.episodes import Tasks
from parl_lite.seeding import stream_of
from parl_lite.worlds.search.world import SearchWorld


class Draws(NamedTuple):
    """For R runs, each of E episodes."""

    tasks: Tasks  # a row for each task, run after run
    noise: Tensor  # (R, T, E, 2 + I)
    luck: Tensor  # (R × E, I)


def draw(world: SearchWorld, seeds: Sequence[int], update: int, tasks: int, group_size: int) -> Draws:
    """Runs that share a seed share their draws, which are made once."""
    drawn = {}
    with torch.random.fork_rng(devices=[]):
        for seed in set(seeds):
            torch.default_generator.manual_seed(stream_of(seed, update))  # this world uses no other
            drawn[seed] = world.draw_tasks(tasks, False), *world.draw_chance(tasks * group_size, world.items)
    each, noise, luck = zip(*(drawn[seed] for seed in seeds), strict=True)
    together = {name: torch.cat([x[name] for x in each]) for name in each[0]}
    return Draws(together, torch.stack(noise), torch.cat(luck))
