"""One batch with every check on, before training starts with none: a faulty world or reward fails here."""

from typing import Any

import torch
from torch import Tensor

from parl_lite import checks
from parl_lite.episodes import Episodes
from parl_lite.seeding import seeded
from parl_lite.trainer import Trainer


def try_one_batch(trainer: Trainer) -> None:
    count = trainer.tasks * trainer.group_size
    with seeded(trainer.seed, 1):
        tasks = trainer.world.draw_tasks(trainer.tasks, False)
        if not isinstance(tasks, dict) or not tasks:
            raise ValueError(f"draw_tasks must return a dict of tensors, not {_describe(tasks)}")
        for name, value in tasks.items():
            if not isinstance(value, Tensor) or value.shape[:1] != (trainer.tasks,):
                raise ValueError(f"draw_tasks must give {name} a row for each task, not {_describe(value)}")

        if hasattr(trainer.world, "families") and "family" not in tasks:
            raise ValueError('a world that names families must give each task a "family"')

        episodes = trainer.play(tasks)
        _check_episodes(episodes, count, "rollout")

        rewards = trainer.reward(episodes, 0.0)
        if not isinstance(rewards, Tensor) or rewards.shape != (count,):
            raise ValueError(f"the reward must return a tensor of shape ({count},), not {_describe(rewards)}")
        checks.require(rewards.isfinite(), "the reward returned NaN or infinity")

        scored: Any = trainer.policy.score(episodes) if hasattr(trainer.policy, "score") else None
        shapes = [getattr(x, "shape", None) for x in scored] if isinstance(scored, tuple | list) else None
        if shapes != [episodes.mask.shape] * 2:
            wanted = f"(log_probs, entropy), each of the mask's shape {(*episodes.mask.shape,)}"
            raise ValueError(f"the policy needs a method score(episodes) that returns {wanted}")
        if not scored[0].requires_grad:
            raise ValueError("score must compute its log-probabilities afresh, so that they have a gradient")
        agree = ((scored[0] - episodes.log_probs).abs() < 0.05) | ~episodes.mask.bool()
        checks.require(agree, "score disagrees with the log_probs of the rollout, under the same weights")

        if hasattr(trainer.world, "baselines"):
            on_device = {name: x.to(trainer.device) for name, x in tasks.items()}
            for name, play in trainer.world.baselines(trainer.untrained_policy()).items():
                with torch.no_grad():
                    _check_episodes(play(on_device), trainer.tasks, f"the baseline {name}")


def _check_episodes(episodes: Any, count: int, source: str) -> None:
    if not isinstance(episodes, Episodes) or len(episodes.mask) != count:
        raise ValueError(f"{source} must return Episodes with a row for each of its {count} tasks")
    episodes.check()


def _describe(value: Any) -> str:
    return f"one of shape {(*value.shape,)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
