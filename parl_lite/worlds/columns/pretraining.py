"""Supervised practice before any reinforcement learning. It is the same for every seed, like a checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import torch
from torch import Tensor, nn

from parl_lite.seeding import seeded, threads
from parl_lite.worlds.columns.corpus import Corpus
from parl_lite.worlds.columns.network import Annotator, Specialist
from parl_lite.worlds.columns.split import Part

BATCH, CELLS, LEARNING_RATE, DROPPED = 64, 4, 0.03, 0.3
TRUST = 2  # a specialist's say in the answer, against the primary's


@lru_cache(maxsize=64)
def generalist(corpus: Corpus, part: Part, vocabulary: int, batches: int) -> Annotator:
    """A network that has practised on every label of these columns."""
    with _repeatable(0):
        network = Annotator(vocabulary, len(corpus.labels))
        targets = torch.eye(len(corpus.labels))[corpus.gold[list(part)]]
        return _practise(network, corpus, part, targets, torch.ones(len(part)), batches)


@lru_cache(maxsize=32)
def specialists(
    corpus: Corpus, part: Part, head: nn.Linear, vocabulary: int, batches: int
) -> list[Specialist]:
    """One for each domain. It learns that domain's labels, and to have no opinion of other columns.

    Each answers through the primary's `head`, which it cannot change. So the primary can read its state.
    """
    gold, team = corpus.gold[list(part)], []
    for number, inside in enumerate(corpus.domains.T):
        own = inside[gold].bool()
        targets = torch.where(own[:, None], torch.eye(len(inside))[gold], 1 / len(inside))
        half_and_half = 1 / torch.where(own, own.sum(), (~own).sum())
        with _repeatable(1 + number):
            network = Annotator(vocabulary, len(inside))
            network.head.requires_grad_(False).load_state_dict(head.state_dict())
            _practise(network, corpus, part, targets, half_and_half, batches)
        team.append(Specialist(network, TRUST * corpus.domains.shape[1]))  # the fusion will take a mean
    return team


def _practise(
    network: Annotator, corpus: Corpus, part: Part, targets: Tensor, chances: Tensor, batches: int
) -> Annotator:
    """Cross-entropy on a few cells of a column at a time, with some of their pieces dropped."""
    optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], fused=True)
    columns = torch.tensor(part)
    for batch in range(batches):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - batch / batches))
        chosen = torch.multinomial(chances, BATCH, replacement=True)
        cells = corpus.sample_cells(columns[chosen], CELLS)
        log_probs = network(cells * (torch.rand(cells.shape) > DROPPED))
        (-(targets[chosen] * log_probs).sum(-1).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return network


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """The result is cached, so it may depend neither on the caller's generator nor on its threads."""
    with threads(1), seeded(seed, 0), torch.enable_grad():
        yield
