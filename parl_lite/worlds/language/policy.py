"""The orchestrator: a frozen language model and a LoRA adapter, which generates tokens and scores them.

A batch's conversations all start alike, and those of a group often stay alike. So the prefix that they share
goes through the model once, and so does each distinct sequence.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from parl_lite.episodes import Episodes
from parl_lite.llm import text_form
from parl_lite.llm.chat import Conversation
from parl_lite.worlds.language import LanguageSettings

Tokens = tuple[int, ...]
Past = list[tuple[Tensor, Tensor]]  # each layer's keys and values, (B, heads, tokens, width)


class Segment(NamedTuple):
    """One context, from its first token."""

    tokens: Tokens
    written: tuple[int, ...]  # the places of the policy's own tokens; prompts and results lie between them


class LanguagePolicy(nn.Module):
    def __init__(self, settings: LanguageSettings, max_tokens: int) -> None:
        super().__init__()
        self.max_tokens, self.batch = max_tokens, settings.batch
        self.temperature = settings.temperature
        self.tokenizer = load_tokenizer(settings.model)
        base = _load(
            transformers.AutoModelForCausalLM, settings.model, dtype=settings.dtype, use_safetensors=True
        )
        depth = base.config.num_hidden_layers
        adapter = LoraConfig(
            r=settings.rank,
            lora_alpha=2 * settings.rank,
            target_modules=sorted(
                {n.rpartition(".")[2] for n, x in base.base_model.named_modules() if isinstance(x, nn.Linear)}
            ),
            layers_to_transform=list(range(depth))[-settings.layers :],
            task_type="CAUSAL_LM",
        )
        self.model: Any = get_peft_model(base, adapter).eval()  # no dropout: a score must match its sample

    def prompt(self, conversation: Conversation) -> Tokens:
        """As a server would render it for `swarm --calls text`."""
        messages = text_form.messages(conversation)
        return tuple(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])

    def generate(self, prompts: Sequence[Tokens]) -> list[list[tuple[int, float]]]:
        """Prompts of like length go together, since a batch takes as long as its longest reply."""
        order = sorted(range(len(prompts)), key=lambda number: (len(prompts[number]), prompts[number]))
        replies: dict[int, list[tuple[int, float]]] = {}
        for start in range(0, len(order), self.batch):
            part = order[start : start + self.batch]
            batch, stop = [prompts[i] for i in part], self.tokenizer.eos_token_id
            written = generate_tokens(self.model, batch, self.temperature, stop, self.max_tokens)
            replies |= dict(zip(part, written, strict=True))
        return [replies[number] for number in range(len(prompts))]

    def score(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        return self.score_segments(episodes.observations)

    def score_segments(self, episodes: Sequence[Sequence[Segment]]) -> tuple[Tensor, Tensor]:
        """The log-probability and the entropy of each token that the policy wrote itself. -> (B, D)"""
        scores = score_tokens(
            self.model, [segment for segments in episodes for segment in segments], self.temperature
        )
        log_probs, entropy = (
            pad_sequence([torch.cat([scores[x][part] for x in segments]) for segments in episodes], True)
            for part in (0, 1)
        )
        return log_probs, entropy

    def adapter(self) -> dict[str, Tensor]:
        return {name: x.detach().cpu() for name, x in self.named_parameters() if x.requires_grad}


def load_tokenizer(name: str) -> Any:
    tokenizer = _load(transformers.AutoTokenizer, name)
    if not tokenizer.chat_template:
        raise ValueError(f"{name} has no chat template; choose a model that was tuned to follow instructions")
    return tokenizer


def _load(kind: Any, name: str, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from error


def score_tokens(
    model: Any, segments: Collection[Segment], temperature: float
) -> dict[Segment, tuple[Tensor, Tensor]]:
    """The log-probability of each written token, and the entropy there."""
    start, past = _shared_prefix(model, [x.tokens[: x.written[0]] for x in segments])
    scores = {}
    for segment in dict.fromkeys(segments):
        places = [place - 1 - start for place in segment.written]  # a token is predicted by the one before
        table = (_forward(model, segment.tokens[start:-1], past, places)[0] / temperature).log_softmax(-1)
        chosen = torch.tensor([segment.tokens[place] for place in segment.written], device=table.device)
        scores[segment] = table.gather(1, chosen[:, None])[:, 0], -(table.exp() * table).sum(1)
    return scores


@torch.no_grad()
def generate_tokens(
    model: Any, prompts: Sequence[Tokens], temperature: float, stop: int, most: int
) -> list[list[tuple[int, float]]]:
    """For each prompt: tokens drawn from the policy, up to `stop`, each with its log-probability."""
    rows = defaultdict(list)  # a row of the batch serves all the prompts that are alike so far
    for number, prompt in enumerate(prompts):
        rows[prompt].append(number)
    logits, cache, mask = _prefill(model, list(rows))
    members = list(rows.values())
    replies: list[list[tuple[int, float]]] = [[] for _ in prompts]
    for length in range(1, most + 1):
        table, following = (logits / temperature).log_softmax(-1).cpu(), defaultdict(list)
        for row, (log_probs, alike) in enumerate(zip(table, members, strict=True)):
            drawn = torch.multinomial(log_probs.exp(), len(alike), replacement=True).tolist()
            for member, token in zip(alike, drawn, strict=True):
                replies[member].append((token, log_probs[token].item()))
                if token != stop:
                    following[row, token].append(member)
        if not following or length == most:
            break
        kept, tokens = torch.tensor(list(following), device=model.device).unbind(1)
        if kept.tolist() != list(range(len(members))):
            cache.batch_select_indices(kept)
        members, mask = list(following.values()), pad(mask[kept], (0, 1), value=1)
        inputs = {"attention_mask": mask, "position_ids": mask.sum(1, keepdim=True) - 1}
        logits = model(tokens[:, None], cache=cache, **inputs).logits[:, 0].float()
    return replies


def _prefill(model: Any, prompts: list[Tokens]) -> tuple[Tensor, Any, Tensor]:
    """Each prompt's next logits, and their keys and values side by side, padded on the left."""
    start, past = _shared_prefix(model, prompts)
    logits, pasts = zip(*(_forward(model, x[start:], past, [-1]) for x in prompts), strict=True)
    longest = max(map(len, prompts))

    def stack(parts: Sequence[Tensor]) -> Tensor:
        return torch.cat([pad(x, (0, 0, longest - x.shape[2], 0)) for x in parts])

    layers = [tuple(map(stack, zip(*layer, strict=True))) for layer in zip(*pasts, strict=True)]
    mask = torch.tensor([[0] * (longest - len(x)) + [1] * len(x) for x in prompts], device=model.device)
    return torch.cat(logits), DynamicCache(layers), mask


def _shared_prefix(model: Any, prompts: Sequence[Tokens]) -> tuple[int, Past]:
    """Its length and its keys and values. Each prompt keeps a token of its own."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    length = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
    return length, _forward(model, prompts[0][:length], [], [-1])[1] if length else []


def _forward(model: Any, tokens: Tokens, past: Past, places: list[int]) -> tuple[Tensor, Past]:
    """The logits after these places, (places, vocabulary), and `past` with the tokens in it."""
    ids, keep = (torch.tensor(x, device=model.device) for x in ([tokens], places))
    output = model(ids, cache=DynamicCache(past or None), use_cache=True, logits_to_keep=keep)
    return output.logits[0].float(), [(x.keys, x.values) for x in output.cache.layers]
