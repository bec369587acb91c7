"""Search episodes side by side, each at its own stage, which is how an environment must hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parl_lite import checks
from parl_lite.episodes import Reward, without_decisions
from parl_lite.experiments.plan import make_plan
from parl_lite.experiments.settings import Settings, validate
from parl_lite.support.errors import unknown
from parl_lite.worlds.search import SearchSettings, stage
from parl_lite.worlds.search.world import shape

SETTINGS = SearchSettings.__dataclass_fields__.keys() - {"hidden", "imitation"}  # those two are the policy's
DEFAULTS = validate(Settings, {})
BATCH = DEFAULTS.tasks * DEFAULTS.group_size
TRAINING_EPISODES = DEFAULTS.steps * BATCH


class Slots:
    def __init__(self, count: int, reward: Reward | None, episodes: int, settings: Mapping[str, Any]) -> None:
        for name in settings.keys() - SETTINGS:
            raise unknown("setting of the environment", name, SETTINGS)
        if reward is not None and not callable(reward):
            raise ValueError(f"reward must be a function such as StagedReward(1, 1), not {reward!r}")
        checks.positive(episodes, "training_episodes")
        plan = make_plan({**settings, "device": "cpu"})
        self.world: Any = plan.world
        self.count, self.reward = count, reward or plan.reward
        self.rows: dict[str, Tensor] = {}  # the tasks, the state and the work so far
        self.training_episodes, self.ended = episodes, 0
        self.given_progress: float | None = None

    @property
    def progress(self) -> float:
        """As in training, it moves after each batch of episodes, unless the user has taken it over."""
        own = min(1.0, self.ended // BATCH * BATCH / self.training_episodes)
        return own if self.given_progress is None else self.given_progress

    def restart(self, which: Any, random: np.random.Generator) -> None:
        """New tasks where the mask `which` is true."""
        count, world = int(which.sum()), self.world
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(2 * int(random.integers(2**31)))  # odd streams are held out
            tasks = world.draw_tasks(count, False) | {"luck": torch.rand(count, world.items)}
        fresh = tasks | stage.start(tasks)._asdict()
        fresh |= {name: torch.zeros(count, dtype=torch.long) for name in ("stage", "subagents", "finished")}
        fresh["main_steps"] = tasks["cost"].new_zeros(count, world.stages)
        fresh["sub_steps"] = tasks["cost"].new_zeros(count, world.stages, world.items)
        if count < self.count:
            fresh = {
                name: x.index_put((torch.from_numpy(which),), fresh[name]) for name, x in self.rows.items()
            }
        self.rows = fresh

    @property
    def state(self) -> stage.State:
        return stage.State(*(self.rows[name] for name in stage.State._fields))

    def view(self) -> stage.View:
        return stage.observe(self.world, self.rows, self.state)

    def step(self, action: stage.Action) -> Tensor:
        """Play a stage of each episode, and say which are over."""
        rows, last = self.rows, self.world.stages - 1
        state, work = stage.step(self.world, rows, rows["luck"], self.state, self.view(), action)
        now = torch.arange(self.count), rows["stage"].clamp(max=last)
        rows["main_steps"][now], rows["sub_steps"][now] = work.main_steps, work.sub_steps
        rows |= state._asdict() | {"stage": rows["stage"] + 1}
        rows |= {"subagents": rows["subagents"] + work.started, "finished": rows["finished"] + work.finished}
        return ~self.view().active | (rows["stage"] > last)

    def settle(self, over: Tensor) -> tuple[Any, dict[str, Any]]:
        """The reward and the scores of the episodes that are over, and 0 for the others."""
        if not over.any():
            return np.zeros(self.count), {}
        rows = self.rows
        f1 = stage.item_f1(rows, self.state)
        episodes = without_decisions(
            **{name: rows[name] for name in ("main_steps", "sub_steps", "subagents", "finished")},
            performance=f1,
            success=f1 >= self.world.success_threshold,
            extras=shape(rows),
        )
        paid = checks.as_tensor(self.reward(episodes, self.progress), "the reward").detach()
        self.ended += int(over.sum())
        if paid.shape != over.shape:
            raise ValueError(
                f"the reward must return a tensor of shape ({self.count},), not {(*paid.shape,)}"
            )
        checks.require(paid.isfinite() | ~over, "the reward returned NaN or infinity")
        reward = torch.where(over, paid, 0).double().numpy()
        scores = {
            "f1": f1,
            "critical_steps": rows["clock"],
            "subagents": rows["subagents"],
            "finished": rows["finished"],
        }
        return reward, {name: (x * over).numpy() for name, x in scores.items()}
