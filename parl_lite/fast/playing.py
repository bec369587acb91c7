"""The episodes of many runs, played together by the world's own rules. One that ends leaves the batch."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from parl_lite.episodes import Tasks
from parl_lite.fast.deciding import Deciders, Tokens, Weights
from parl_lite.fast.draws import Draws
from parl_lite.fast.networks import BLOCK, Blocks
from parl_lite.fast.rows import live, take
from parl_lite.worlds.rollout import Work
from parl_lite.worlds.search import stage
from parl_lite.worlds.search.policy import SHARES
from parl_lite.worlds.search.settings import SearchSettings
from parl_lite.worlds.search.stage import Action, State, View

Rules = Callable[[SearchSettings, Tasks, State, View, Action], tuple[State, View, Work]]
Record = TypeVar("Record", Blocks, Tokens)


class Decided(NamedTuple):
    """All that learning needs."""

    stages: Blocks
    items: Blocks
    tokens: list[Tokens]  # for each of the three tables

    def sizes(self) -> list[tuple[int, int]]:
        """The rows and columns of those tables. An item has as many fates as features."""
        stages, items = BLOCK * len(self.stages.run), BLOCK * len(self.items.run)
        return [(stages, 2), (stages, SHARES), (items, self.items.features.shape[1])]


class Outcomes(NamedTuple):
    """All that a reward needs, with a row for each episode."""

    main_steps: Tensor
    sub_steps: Tensor
    subagents: Tensor
    finished: Tensor
    performance: Tensor
    clock: Tensor


def rules(
    settings: SearchSettings, tasks: Tasks, state: State, view: View, action: Action
) -> tuple[State, View, Work]:
    """From one decision to the next."""
    state, work = stage.step(settings, tasks, tasks["luck"], state, view, action)
    return state, stage.observe(settings, tasks, state), work


@torch.no_grad()
def play(settings: SearchSettings, rules: Rules, weights: Weights, draws: Draws) -> tuple[Decided, Outcomes]:
    (_, stages, each, _), (count, items) = draws.noise.shape, draws.luck.shape
    group_size = count // len(draws.tasks["cost"])
    deciders = Deciders(settings, weights, draws.tasks, group_size)

    episode = torch.arange(count, device=draws.luck.device)
    hintless = draws.tasks | {"hint": draws.tasks["hint"][:, :0]}  # the deciders have read the hints
    everything = {name: x.repeat_interleave(group_size, 0) for name, x in hintless.items()}
    noise, first_noise = draws.noise.flatten(0, 2), episode // each * stages * each + episode % each
    main_steps, sub_steps = noise.new_zeros(count, stages), noise.new_zeros(count, stages, items)
    started, finished = torch.zeros_like(episode), torch.zeros_like(episode)

    tasks, state = everything | {"luck": draws.luck}, stage.start(everything)
    view, last = stage.observe(settings, tasks, state), State(*(x.clone() for x in state))
    for t in range(stages):
        action = deciders.act(episode, view, take(noise, take(first_noise, episode) + t * each))
        state, view, work = rules(settings, tasks, state, view, action)

        for whole, part in zip((*last, main_steps[:, t], sub_steps[:, t]), (*state, *work[:2]), strict=True):
            whole.index_copy_(0, episode, part)
        started.index_add_(0, episode, work.started)
        finished.index_add_(0, episode, work.finished)

        going = live(view.active)
        if not len(going):
            break
        if len(going) < len(episode):
            episode, tasks = take(episode, going), {name: take(x, going) for name, x in tasks.items()}
            state, view = State(*(take(x, going) for x in state)), View(*(take(x, going) for x in view))

    tokens = [_joined(Tokens, table) for table in zip(*deciders.chosen, strict=True)]
    outcomes = Outcomes(main_steps, sub_steps, started, finished, stage.item_f1(everything, last), last.clock)
    return Decided(_joined(Blocks, deciders.seen), deciders.items, tokens), outcomes


def _joined(kind: type[Record], stages: Iterable[Record]) -> Record:
    return kind(*map(torch.cat, zip(*stages, strict=True)))
