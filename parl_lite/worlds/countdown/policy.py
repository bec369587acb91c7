"""One small network for parent and children. It is no language model: it scores moves, and writes no text."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from parl_lite.episodes import Episodes
from parl_lite.worlds import choices
from parl_lite.worlds.countdown.rules import SIGNS, divisor_distance, moves
from parl_lite.worlds.countdown.tree import WIDEST, Choices, Level, States

FEATURES, HIDDEN = 28, 32
NEVER = -1e9  # the logit of an illegal move; −inf would make the entropy NaN


def features(after: Tensor, target: Tensor, child: Tensor) -> Tensor:
    """Each move's sign, and the numbers that it leaves beside the target. Nothing looks a second move ahead.

    (N, M, n − 1), (N,), (N,) -> (N, M, 28)
    """
    count, options, left = after.shape
    target = target[:, None, None]
    distance = divisor_distance(after, target).float()
    number = after.float()
    each = [
        number.log1p() / 2 - 2,
        (number / target).clamp(max=3) - 1,
        (number - target).abs().log1p() / 2 - 2,
        distance.log1p() / 2 - 1,
        (distance == 0).float(),
        (number == target).float(),
    ]
    signs = torch.eye(len(SIGNS)).repeat(options // len(SIGNS), 1)
    kind = torch.cat([signs, torch.eye(3)[left - 1].expand(options, -1)], -1).to(after.device)
    state = torch.stack([target[..., 0].log() - 4, child[:, None].float()], -1)
    columns = [
        nn.functional.pad(torch.stack(each, -1).flatten(2), (len(each) * (3 - left), 0)),
        distance.sum(-1, keepdim=True).log1p() - 3,
        kind.expand(count, -1, -1),
        state.expand(-1, options, -1),
    ]
    return torch.cat(columns, -1)


class Searcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        )
        self.move = nn.Linear(HIDDEN, 1)
        self.state = nn.Linear(HIDDEN, 2 + sum(WIDEST.values()))  # whether to spawn, and each level's widths

    def forward(self, numbers: Tensor, target: Tensor, child: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of spawning, of each width and of each move. (N, n), (N,), (N,) -> three of (N, ...)"""
        after, legal = moves(numbers)
        hidden = self.body(features(after, target, child).to(self.move.weight.dtype))
        spawn, *widths = self.state(hidden.mean(1)).split([2, *WIDEST.values()], -1)
        return spawn, widths[4 - numbers.shape[-1]], torch.where(legal, self.move(hidden)[..., 0], NEVER)

    def choose(self, states: States, noise: Tensor) -> Choices:
        """Sorting logits plus Gumbel noise draws the moves one by one, each from those that are left."""

        def draw(numbers: Tensor, target: Tensor, child: Tensor, noise: Tensor) -> list[Tensor]:
            logits = self(numbers, target, child)
            gumbel = -(-noise.clamp(min=1e-9).log()).log()
            spawn, width, move = (torch.cat(logits, -1) + gumbel).split([x.shape[-1] for x in logits], -1)
            ranking = move.argsort(descending=True, stable=True)[:, : width.shape[-1]]
            return [spawn.argmax(-1), width.argmax(-1) + 1, ranking]

        return Choices(*_only(states.kept, draw, *states[:3], noise))

    def score(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        return self.score_tree(*episodes.observations)

    def score_tree(self, levels: list[Level], opened: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Log-probabilities and entropies, (B, D). Each state has: spawn, width, and its ranked moves."""
        scored = [
            _only(live, self._score, *x.states[:3], *x.choices)
            for x, live in zip(levels, opened, strict=True)
        ]
        log_probs, entropy = (
            torch.cat([x.flatten(1) for x in part], 1) for part in zip(*scored, strict=True)
        )
        return log_probs, entropy

    def _score(
        self, numbers: Tensor, target: Tensor, child: Tensor, spawn: Tensor, width: Tensor, ranking: Tensor
    ) -> list[Tensor]:
        spawn_logits, width_logits, move_logits = self(numbers, target, child)
        picked = (ranking[..., None] == torch.arange(move_logits.shape[-1]).to(ranking.device)).float()
        left = torch.where(picked.cumsum(1) > picked, NEVER, move_logits[:, None])
        decisions = (
            choices.score(spawn_logits.log_softmax(-1)[:, None], spawn[:, None]),
            choices.score(width_logits.log_softmax(-1)[:, None], width[:, None] - 1),
            choices.score(left.log_softmax(-1), ranking),
        )
        return [torch.cat(part, 1) for part in zip(*decisions, strict=True)]


def _only(live: Tensor, function: Callable[..., list[Tensor]], *states: Tensor) -> list[Tensor]:
    """`function` of each of (B, S) states. A CPU skips those that are not live, and gives 0 for them."""
    rows = [x.flatten(0, 1) for x in states]
    if not choices.on_cpu(live):
        return [x.unflatten(0, live.shape) for x in function(*rows)]
    index = live.flatten().nonzero()[:, 0]
    results = function(*(x.index_select(0, index) for x in rows))
    return [
        x.new_zeros(live.numel(), *x.shape[1:]).index_copy(0, index, x).unflatten(0, live.shape)
        for x in results
    ]
