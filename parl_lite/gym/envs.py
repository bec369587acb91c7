"""A step is one stage. The reward is 0 until the episode ends."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from parl_lite.episodes import Reward
from parl_lite.gym import spaces
from parl_lite.gym.slots import TRAINING_EPISODES, Slots
from parl_lite.gym.spaces import Observation

MOST_ENVS = 65_536


class Annealing:
    _slots: Slots

    @property
    def progress(self) -> float:
        """Through training, from 0 to 1. It follows the episodes that have ended, until you set it."""
        return self._slots.progress

    @progress.setter
    def progress(self, value: float) -> None:
        self._slots.given_progress = value


class SearchEnv(Annealing, gymnasium.Env[Observation, Any]):
    """One episode at a time of the search world, which takes `settings`.

    `reward` is a function of `(episodes, progress)`, by default the `parl` preset's. Its progress
    goes from 0 to 1 over `training_episodes`, and so its bonuses fade.
    """

    def __init__(
        self,
        reward: Reward | None = None,
        render_mode: None = None,
        training_episodes: int = TRAINING_EPISODES,
        **settings: Any,
    ) -> None:
        _refuse_rendering(render_mode)
        self._slots, self._running = Slots(1, reward, training_episodes, settings), False
        self.observation_space = spaces.observation_space(self._slots.world)
        self.action_space = self._actions = spaces.action_space(self._slots.world)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._slots.restart(np.ones(1, bool), self.np_random)
        self._running = True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("no episode is running: call reset()")
        over = self._slots.step(spaces.as_action([action], self._actions, 1))
        if not over:
            return self._observe(), 0.0, False, False, {}
        self._running = False
        reward, scores = self._slots.settle(over)
        return self._observe(), reward.item(), True, False, {name: x.item() for name, x in scores.items()}

    def _observe(self) -> Observation:
        return {
            name: x[0] for name, x in spaces.as_observation(self._slots.world, self._slots.view()).items()
        }


class SearchVectorEnv(Annealing, VectorEnv[Observation, Any, Any]):
    """`num_envs` of `SearchEnv`, stepped as one batch.

    An episode that ends starts again at the next step, or with `autoreset_mode="SameStep"` at once.
    """

    def __init__(
        self,
        num_envs: int = 1,
        reward: Reward | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        training_episodes: int = TRAINING_EPISODES,
        **settings: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= MOST_ENVS:
            raise ValueError(f"num_envs must be a whole number from 1 to {MOST_ENVS:,}, not {num_envs!r}")
        if autoreset_mode not in ("NextStep", "SameStep", AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP):
            raise ValueError(f"autoreset_mode must be NextStep or SameStep, not {autoreset_mode!r}")
        _refuse_rendering(render_mode)
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode)}
        self.num_envs = int(num_envs)
        self._slots = Slots(self.num_envs, reward, training_episodes, settings)
        self._ended = np.zeros(num_envs, bool)
        self.single_observation_space = spaces.observation_space(self._slots.world)
        self.single_action_space = self._actions = spaces.action_space(self._slots.world)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        if isinstance(seed, list | tuple):
            raise ValueError("give one seed, which serves all the episodes")
        if options and "reset_mask" in options:
            raise ValueError("reset_mask is not supported: an episode that ends starts again by itself")
        super().reset(seed=seed)
        self._slots.restart(np.ones(self.num_envs, bool), self.np_random)
        self._ended = np.zeros(self.num_envs, bool)
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        if not self._slots.rows:
            raise ResetNeeded("no episode is running: call reset()")
        over = (
            self._slots.step(spaces.as_action(actions, self._actions, self.num_envs)).numpy() & ~self._ended
        )
        reward, scores = self._slots.settle(torch.from_numpy(over))
        info = scores | {f"_{name}": over.copy() for name in scores}

        if self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP:
            restarting, self._ended = self._ended, over.copy()
        else:
            restarting, info = over, self._final(over, info) if over.any() else {}
        if restarting.any():
            self._slots.restart(restarting, self.np_random)
        return self._observe(), reward, over, np.zeros_like(over), info

    def _observe(self) -> Observation:
        return spaces.as_observation(self._slots.world, self._slots.view())

    def _final(self, over: Any, info: dict[str, Any]) -> dict[str, Any]:
        """Where Gymnasium puts the last of an episode that is restarted at once."""
        seen, last = self._observe(), np.full(self.num_envs, None)
        for slot in over.nonzero()[0]:
            last[slot] = {name: x[slot] for name, x in seen.items()}
        return {"final_obs": last, "_final_obs": over.copy(), "final_info": info, "_final_info": over.copy()}


def _refuse_rendering(mode: str | None) -> None:
    if mode is not None:
        raise ValueError(f"the search world has no pictures, so render_mode must be None, not {mode!r}")
