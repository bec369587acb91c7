"""The orchestrators of many runs, deciding one stage together.

An item's features are its hint and whether it is ready. They are the same in every stage and in every episode
of a group, so the item network runs once an update, and a decision is a look-up in its table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parl_lite.episodes import Tasks
from parl_lite.fast import networks
from parl_lite.fast.networks import Blocks
from parl_lite.fast.rows import live, take
from parl_lite.worlds.search import policy
from parl_lite.worlds.search.settings import SearchSettings
from parl_lite.worlds.search.stage import Action, View


class Weights(NamedTuple):
    """The parameters of an `Orchestrator`'s two networks, each with a row for each run."""

    stage: list[Tensor]
    item: list[Tensor]


def named(shapes: Sequence[torch.Size], weights: Tensor) -> Weights:
    """(R, P) cut into parameters of these shapes."""
    parts = weights.split([shape.numel() for shape in shapes], 1)
    shaped = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
    return Weights(stage=shaped[:4], item=shaped[4:])


class Tokens(NamedTuple):
    """A flat list of n decisions, all from one table of log-probabilities."""

    episode: Tensor  # (n,)
    row: Tensor  # (n,) of the table
    choice: Tensor  # (n,) its column
    mask: Tensor  # (n,) the ones that mattered


def tables(weights: Weights, stages: Blocks, items: Blocks) -> list[Tensor]:
    """The log-probabilities of each mode, each share and each item's fate, as (blocks, choices, BLOCK)."""
    return [*_stage_tables(weights, stages), _item_table(weights, items)]


class Deciders:
    """Like `Orchestrator.act` for one update of R runs. It keeps all that they saw and chose."""

    def __init__(self, settings: SearchSettings, weights: Weights, tasks: Tasks, group_size: int) -> None:
        self.settings, self.weights, self.group_size = settings, weights, group_size
        self.runs = len(weights.stage[0])
        self.episodes_each = len(tasks["hint"]) * group_size // self.runs
        self.seen: list[Blocks] = []
        self.chosen: list[tuple[Tokens, Tokens, Tokens]] = []

        # A case is an item that waits, which one in the first layer never does, or an item that is ready.
        possible = torch.stack([tasks["exists"] & (tasks["needs"] >= 0), tasks["exists"]], 2)
        case = live(possible)
        features = policy.item_features(take(tasks["hint"].flatten(0, 1), case // 2), case % 2)
        self.items, row = networks.pack(features, case // (possible.numel() // self.runs), self.runs)
        self.row_of_case = row.new_zeros(possible.numel()).index_copy_(0, case, row)
        self.item_edges = _edges(_item_table(weights, self.items))

    def act(self, episode: Tensor, view: View, noise: Tensor) -> Action:
        """`episode` numbers the B episodes that are in `view`, and `noise` is (B, 2 + I)."""
        features = policy.stage_features(self.settings, view)
        blocks, row = networks.pack(features, episode // self.episodes_each, self.runs)
        mode_table, share_table = _stage_tables(self.weights, blocks)
        mode = _sample(_edges(mode_table), row, noise[:, 0])
        share = _sample(_edges(share_table), row, noise[:, 1])
        delegate = view.active & (mode == 1)
        specialist, fates = self._hand_out(episode, view, delegate, noise[:, 2:])

        row = row + networks.BLOCK * sum(len(earlier.run) for earlier in self.seen)
        self.seen.append(blocks)
        self.chosen.append(
            (Tokens(episode, row, mode, view.active), Tokens(episode, row, share, delegate), fates)
        )
        return Action(delegate, share + 1, specialist)

    def _hand_out(
        self, episode: Tensor, view: View, delegate: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tokens]:
        asked, items = view.todo & delegate[:, None], view.todo.shape[1]
        slot = live(asked)
        asker = slot // items
        item = take(episode // self.group_size * items, asker) + slot - asker * items
        row = take(self.row_of_case, 2 * item + take(view.ready.flatten(), slot))
        fate = _sample(self.item_edges, row, take(noise.flatten(), slot))
        specialist = fate.new_zeros(asked.numel()).scatter_(0, slot, fate).view(asked.shape)
        return specialist, Tokens(take(episode, asker), row, fate, take(asked.flatten(), slot))


def _stage_tables(weights: Weights, stages: Blocks) -> tuple[Tensor, Tensor]:
    return policy.stage_tables(networks.forward(weights.stage, stages), dim=1)


def _item_table(weights: Weights, items: Blocks) -> Tensor:
    return policy.item_table(networks.forward(weights.item, items), dim=1)


def _edges(table: Tensor) -> Tensor:
    """Where, from 0 to 1, each choice ends and the next begins. -> (choices - 1, rows)"""
    cumulative = table.exp().cumsum(1)
    return (cumulative[:, :-1] / cumulative[:, -1:]).transpose(0, 1).flatten(1)


def _sample(edges: Tensor, row: Tensor, uniform: Tensor) -> Tensor:
    """The choice that `choices.sample` makes: the number of edges that the noise has passed."""
    passed = [take(edge, row).le_(uniform) for edge in edges]
    return sum(passed[1:], passed[0]).long()
