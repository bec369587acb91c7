"""The language world: questions, a swarm's episode and a language model put together."""

import asyncio
import hashlib
import io
import random
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar

import torch
from filelock import FileLock

from parl_lite.episodes import Episodes, Tasks
from parl_lite.evaluation import Player
from parl_lite.llm.chat import Chat, Tool
from parl_lite.llm.episode import Episode, Limits, Outcome
from parl_lite.seeding import seeded
from parl_lite.support.files import sha256, write_atomically
from parl_lite.worlds.downloads import cache_folder
from parl_lite.worlds.language import chats, library, scripts, tasks
from parl_lite.worlds.language.batches import as_episodes
from parl_lite.worlds.language.policy import Writer
from parl_lite.worlds.language.settings import LanguageSettings
from parl_lite.worlds.language.warm_start import warm_start
from parl_lite.worlds.reading import squad
from parl_lite.worlds.reading.reader import Reader

__all__ = ["LanguageWorld"]

VERSION = 1  # part of the warm start's name in the cache: raise it when its examples or its method change
SHAPE_THE_WARM_START = ("model", "dtype", "rank", "layers", "warm_steps", "well_formed", "several", "budget")
# The runs of a sweep share their warm start, and it takes minutes to score.
_BEFORE_RL: dict[Any, Episodes] = {}


class LanguageWorld(LanguageSettings):
    """A language model answers one question or several, by its own search or through frozen subagents."""

    defaults: ClassVar[dict[str, Any]] = {
        "steps": 20,
        "tasks": 4,
        "epochs": 1,
        "learning_rate": 0.00007,
        "eval_tasks": 100,
        "lambda_parallel": 0.05,
        "lambda_finish": 0.05,
        "subagent_cap": 4,
    }
    families = ("single", "several")
    scored_extras = ("delegated", "well_formed")
    device = torch.device("cpu")

    async def rollout_fun(self, chats: list[Chat], prefix_list: list[str]) -> list[Outcome]:
        """Play every task at once. Each has a chat with the policy, and what that writes is learnt from."""
        limits = Limits(self.budget, subagent_limit=1)
        episodes = [Episode(chat, self.subagent, [self.search], [], limits) for chat in chats]
        return await asyncio.gather(*map(Episode.play, episodes, prefix_list))

    def rollout(self, policy: Writer, drawn: Tasks) -> Episodes:
        questions = self.questions_of(drawn)
        play = partial(self.rollout_fun, prefix_list=self.prompts_of(drawn))
        episodes = as_episodes(*chats.sample(policy, play, len(questions)), questions, drawn["family"].device)
        if self.dtype == "float32":
            return episodes
        # In 16 bits, writing and scoring round so differently that the first ratios would be far from 1.
        return replace(episodes, log_probs=policy.score(episodes)[0].detach())

    def follow(self, script: scripts.Script, drawn: Tasks) -> Episodes:
        questions = self.questions_of(drawn)
        play = partial(LanguageWorld.rollout_fun, self, prefix_list=self.prompts_of(drawn))
        return as_episodes(*chats.follow([script] * len(questions), play), questions, drawn["family"].device)

    def baselines(self, untrained: Writer) -> dict[str, Player]:
        scripted = {"serial": scripts.alone, "flood": scripts.delegating, "expert": scripts.expert}
        players: dict[str, Player] = {name: partial(self.follow, x) for name, x in scripted.items()}

        def before_rl(drawn: Tasks) -> Episodes:
            key = type(self), repr(self), repr(drawn["questions"].tolist()), drawn["family"].device
            if key not in _BEFORE_RL:
                _BEFORE_RL[key] = self.rollout(untrained, drawn)
            return _BEFORE_RL[key]

        return {"warm-start": before_rl} | players

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        """The two families take turns. `questions` holds their numbers, and then -1."""
        part = (1 if self.validation else 2) if held_out else 0
        ends = [0, *accumulate(map(len, self.parts))]
        pool = range(ends[part], ends[part + 1])
        questions = torch.tensor([random.sample(pool, self.several) for _ in range(count)])
        family = (torch.arange(count) + random.randrange(2)) % 2
        questions[family == 0, 1:] = -1
        return {"questions": questions, "family": family}

    def questions_of(self, drawn: Tasks) -> list[list[squad.Question]]:
        every = [question for part in self.parts for question in part]
        return [[every[number] for number in row if number >= 0] for row in drawn["questions"].tolist()]

    def prompts_of(self, drawn: Tasks) -> list[str]:
        return [tasks.prompt([x.text for x in questions]) for questions in self.questions_of(drawn)]

    def prepare(self, device: torch.device) -> dict[str, Any]:
        self.device = device
        counts = {f"{name}_questions": len(part) for name, part in self.parts._asdict().items()}
        return {"reader_sha256": self.frozen.fingerprint} | counts | self._loaded[1] | self._warm["facts"]

    def build_policy(self) -> Writer:
        policy = Writer(self)
        policy.load_state_dict(self._warm["adapter"], strict=False)
        return policy

    def export_policy(self, policy: Writer, folder: Path) -> None:
        """The adapter in PEFT's format, which names its base model."""
        for part in (policy.model, policy.tokenizer):
            part.save_pretrained(folder / "adapter")

    @cached_property
    def _loaded(self) -> tuple[list[squad.Article], dict[str, int]]:
        return squad.load(self.data or squad.xquad())

    @property
    def articles(self) -> list[squad.Article]:
        return self._loaded[0]

    @property
    def paragraphs(self) -> list[str]:
        return [x for article in self.articles for x in article.paragraphs]

    @cached_property
    def parts(self) -> tasks.Split:
        return tasks.split(self.articles, self.several)

    @cached_property
    def frozen(self) -> Reader:
        return Reader(self.reader, self.device)

    @cached_property
    def search(self) -> Tool:
        return library.as_tool(library.look_up_in(self.paragraphs, self.frozen))

    @cached_property
    def subagent(self) -> Chat:
        return library.as_subagent(
            library.look_up_in(library.snippets(self.paragraphs, self.snippet), self.frozen)
        )

    @cached_property
    def _warm(self) -> dict[str, Any]:
        """The warm start is the same for every seed, like a published checkpoint, and is made once."""
        files = [self.data or squad.xquad(), *sorted(Path(self.model).glob("*.safetensors"))]
        key = repr([VERSION, *map(sha256, files), *(getattr(self, name) for name in SHAPE_THE_WARM_START)])
        path = cache_folder() / f"warm-start-{hashlib.sha256(key.encode()).hexdigest()[:16]}.pt"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with seeded(0, 0), torch.enable_grad():
                    policy, content = Writer(self).to(self.device), io.BytesIO()
                    facts = warm_start(policy, self, LanguageWorld.rollout_fun)  # the scripts know no other
                    torch.save({"facts": facts, "adapter": policy.adapter()}, content)
                write_atomically(path, content.getvalue())
        return dict(torch.load(path, weights_only=True))
