"""A small causal transformer: it reads whole contexts to score them, and writes with a key-value cache."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from parl_lite.episodes import Episodes
from parl_lite.worlds import choices
from parl_lite.worlds.multihop import HEAD_WIDTH
from parl_lite.worlds.multihop.tasks import PAD

RECENT = 3  # a position embeds this many tokens, up to its own. Then so small a model soon learns to copy.
GROWTH = 8  # columns that a full cache gains

#: (the layer's number, each token's query, key and value (N, 3, heads, 16)) -> (N, heads, 16)
Attend = Callable[[int, Tensor], Tensor]


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        x = x + self.out(attend(self.qkv(self.norm(x)).view(len(x), 3, -1, HEAD_WIDTH)).flatten(1))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, words: int, context: int, width: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(RECENT * (words + 1), width)  # a table for each, with a row for PAD
        self.position = nn.Embedding(context, width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))
        self.tables: Tensor
        self.register_buffer("tables", (words + 1) * torch.arange(RECENT) - PAD, persistent=False)
        self.context, self.heads = context, width // HEAD_WIDTH
        nn.init.normal_(self.embedding.weight, std=0.1)
        # Positions stand out, or RL is slow to tell a short task from a long one, and treats them alike.
        nn.init.normal_(self.position.weight, std=0.3)

    def forward(self, recent: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """The log-probability of every next word. (N, 3), (N,) -> (N, words)

        The N tokens are a plain list, with no padding. Only `attend` knows which context each belongs to.
        """
        x = self.embedding(recent + self.tables).sum(1) + self.position(positions)
        for number, layer in enumerate(self.layers):
            x = layer(x, partial(attend, number))
        return self.head(x).log_softmax(1)

    def read(self, contexts: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The contexts of a group all begin alike, so each distinct prefix is computed once, N in all.

        Returns the prefix that ends at each token (B, L), the log-probabilities after each prefix (N, words),
        and each layer's queries, keys and values.
        """
        rows, row_of = contexts.unique(dim=0, return_inverse=True)  # sorted, so the alike are neighbours
        new = pad((rows[1:] != rows[:-1]).cumsum(1) > 0, (0, 0, 1, 0), value=True) & (rows != PAD)
        prefix = (new.flatten().cumsum(0).view_as(new) * new - 1).clamp(min=0).cummax(0).values
        row, position = new.nonzero().unbind(1)
        layers = []

        def attend(_: int, qkv: Tensor) -> Tensor:
            layers.append(qkv)
            q, k, v = qkv.index_select(0, prefix.flatten()).unflatten(0, rows.shape).permute(2, 0, 3, 1, 4)
            mixed = scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)
            return mixed.flatten(0, 1).index_select(0, row * rows.shape[1] + position)

        return prefix[row_of], self(_recent(rows)[row, position], position, attend), layers

    def log_probs(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """Of each token after those before it, and the entropy there. (B, L) -> (B, L), (B, L)"""
        before = torch.where(contexts[:, 1:] == PAD, PAD, contexts[:, :-1])  # a last token predicts nothing
        prefix, table, _ = self.read(before[:, : self.context])
        prefix = pad(prefix, (1, contexts.shape[1] - 1 - prefix.shape[1]))  # nothing predicts the first
        chosen = table.flatten().index_select(0, (prefix * table.shape[1] + contexts.clamp(min=0)).flatten())
        entropy = -(table.exp() * table).sum(1).index_select(0, prefix.flatten())
        return chosen.view_as(contexts), entropy.view_as(contexts)

    def score(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        return self.log_probs(episodes.actions)


def _recent(contexts: Tensor) -> Tensor:
    return pad(contexts, (RECENT - 1, 0), value=PAD).unfold(1, RECENT, 1)


class Decoder:
    """Continues many contexts, a token each at every call. It samples by `noise`, or takes the likeliest.

    Contexts that are alike so far share a row of the cache, which is copied when they part. All rows end in
    the same column, so each step writes one column. `noise` is (B, context) and uniform. It comes from
    outside, so that every device writes the same tokens.
    """

    def __init__(self, model: Transformer, noise: Tensor | None, contexts: Tensor, live: Tensor) -> None:
        self.model, self.noise = model, noise
        stand_in = contexts[live][0]  # for those that have ended, which may have no room left
        rows, self.row_of = torch.where(live[:, None], contexts, stand_in).unique(dim=0, return_inverse=True)
        self.lengths = (rows != PAD).sum(1)
        self.column = int(self.lengths.max())
        prefix, table, layers = model.read(rows[:, : self.column])

        columns = torch.arange(self.column + model.context, device=live.device)
        positions = (columns - self.column + self.lengths[:, None]).clamp(
            min=-1
        )  # -1 before a context begins
        self.mask = torch.where(positions < 0, -torch.inf, 0)[:, None, None]
        prefix = prefix.gather(1, positions[:, : self.column].clamp(min=0))
        keys_and_values = torch.stack([qkv[:, 1:] for qkv in layers], 1).index_select(0, prefix.flatten())
        self.cache = keys_and_values.unflatten(0, prefix.shape).movedim(
            1, 4
        )  # (rows, layers, 2, heads, L, 16)
        self.table = table[prefix[:, -1]]
        self.recent = _recent(rows)[torch.arange(len(rows), device=live.device), self.lengths - 1]

    def __call__(self, latest: Tensor | None, live: Tensor) -> tuple[Tensor, Tensor]:
        if latest is not None:
            self._read(latest, live)
        table = self.table.index_select(0, self.row_of)
        if self.noise is None:
            log_probs, tokens = table.max(1)
            return tokens, log_probs
        return choices.sample(table, self.noise.gather(1, self.lengths[self.row_of, None])[:, 0])

    def _read(self, latest: Tensor, live: Tensor) -> None:
        """Give a row to each distinct pair of an old row and a token, and run the model on those."""
        words = self.table.shape[1]
        pairs = self.row_of * words + latest
        pairs, self.row_of = torch.where(live, pairs, pairs[live][0]).unique(return_inverse=True)
        old, tokens = pairs // words, pairs % words
        if not old.equal(torch.arange(len(self.cache), device=old.device)):
            parts = self.cache, self.mask, self.recent, self.lengths
            self.cache, self.mask, self.recent, self.lengths = (x.index_select(0, old) for x in parts)
        if self.column == self.cache.shape[4]:
            self.cache = pad(self.cache, (0, 0, 0, GROWTH)).contiguous()
        self.recent = torch.cat([self.recent[:, 1:], tokens[:, None]], 1)
        self.column += 1
        self.table = self.model(self.recent, self.lengths, self._attend)
        self.lengths = self.lengths + 1

    def _attend(self, layer: int, qkv: Tensor) -> Tensor:
        cache = self.cache[:, layer, :, :, : self.column]
        cache[:, :, :, -1] = qkv[:, 1:]
        keys, values = cache.unbind(1)
        return scaled_dot_product_attention(qkv[:, 0, :, None], keys, values, self.mask[..., : self.column])
