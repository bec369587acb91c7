"""From the settings that were given to a checked plan for one run. Nothing slow happens here."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic_core import to_jsonable_python

from parl_lite.episodes import Reward, World
from parl_lite.experiments import plugins
from parl_lite.experiments.presets import PRESETS, REWARDS
from parl_lite.experiments.settings import Checked, Settings, settings_of, unknown, validate
from parl_lite.files import sha256
from parl_lite.loss import advantages_kernel
from parl_lite.rewards import ConvexReward, StagedReward
from parl_lite.trainer import Trainer

REWARD_SETTINGS = ("lambda_parallel", "lambda_finish", "anneal", "schedule", "subagent_cap")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    world: World
    reward: Reward
    device: torch.device
    config: dict[str, Any]  # every setting as it applies, ready for JSON
    sha256: dict[str, str]  # of each file that a setting names
    notes: list[str]  # on settings that were given and do not apply

    def trainer(self) -> Trainer:
        settings, reward = self.settings, self.reward
        shared = {"seed", "steps", "tasks", "group_size", "epochs", "learning_rate", "tau", "entropy"}
        return Trainer(
            world=self.world,
            reward=reward.kernel if type(reward) in (StagedReward, ConvexReward) else reward,  # type: ignore[attr-defined]
            advantages=partial(advantages_kernel, normalize=settings.normalize),
            clip_range=lambda progress: (settings.alpha, settings.beta),
            ppo=settings.clip == "ppo",
            device=self.device,
            **settings.model_dump(include=shared),
        )


def make_plan(given: Mapping[str, Any]) -> Plan:
    """Later wins: the trainer's defaults, the world's, the preset's, and what was given."""
    found = plugins.find_world(given.get("world", "search"))
    built = not inspect.isclass(found.value) and not inspect.isfunction(found.value)
    own_model = Checked if built else settings_of(found.value)
    known = ["world", "reward", *Settings.model_fields, *own_model.model_fields]
    for name in given:
        if name not in known:
            raise unknown("setting", name, known)

    preset_name = str(given.get("preset", "parl"))
    if preset_name not in PRESETS:
        raise unknown("preset", preset_name, PRESETS)
    values = {
        "reward": "staged",
        **getattr(found.value, "defaults", {}),
        **PRESETS[preset_name].brings,
        **given,
    }
    off = [*PRESETS[preset_name].off, *(["lambda_finish"] if values["reward"] == "convex" else [])]
    settings = validate(Settings, values).model_copy(update=dict.fromkeys(off, 0.0))
    reward = _find_reward(values["reward"], settings)

    own = {name: _absolute(value) for name, value in validate(own_model, values)}
    files = {"world": found.file, "reward": reward.file} | own
    hashes = {
        name: sha256(path) for name, path in files.items() if isinstance(path, Path) and not path.is_dir()
    }
    world = found.value if built else found.value(**own)
    if not isinstance(world, World):
        raise ValueError(f"{found.name} is no world: it needs draw_tasks, build_policy and rollout")

    if reward.name in REWARDS:
        notes = [f"{name} is switched off in the {preset_name} preset." for name in off if given.get(name)]
    else:
        notes = [f"{name} does not apply to your own reward." for name in REWARD_SETTINGS if name in given]
    config = {"world": found.name, "reward": reward.name} | settings.model_dump() | own
    config = to_jsonable_python(config, fallback=lambda value: type(value).__name__)
    return Plan(settings, world, reward.value, choose_device(settings.device), config, hashes, notes)


def label(config: dict[str, Any]) -> str:
    """The arm's name: its preset, or the user's own reward."""
    own = config["reward"] not in REWARDS
    return str(config["reward"].rpartition(":")[2] if own else config["preset"])


def identity(config: dict[str, Any], sha256: dict[str, str]) -> dict[str, Any]:
    """What may not change when resuming. A run may move to another device, and its files to other folders."""
    same = {name: value for name, value in config.items() if name != "device" and name not in sha256}
    inside = {name: config[name].rpartition(":")[2] for name in ("world", "reward") if name in sha256}
    return same | inside | {f"the SHA-256 of the {name} file": digest for name, digest in sha256.items()}


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(device for device, present in available.items() if present)
    if not available[name]:
        raise ValueError(f"device {name} was asked for, but this PyTorch finds none on this machine")
    return torch.device(name)


def _find_reward(spec: Any, settings: Settings) -> plugins.Found:
    if isinstance(spec, str) and not plugins.names_a_file(spec):
        if spec not in REWARDS:
            raise unknown("reward", spec, REWARDS)
        return plugins.Found(REWARDS[spec](settings), spec)
    found = plugins.find_own(spec)
    try:
        reward: Any = found.value() if inspect.isclass(found.value) else found.value
        inspect.signature(reward).bind("episodes", "progress")
    except TypeError as error:
        raise ValueError(f"the reward {found.name} must take (episodes, progress): {error}") from error
    return found._replace(value=reward)


def _absolute(value: Any) -> Any:
    """So that a run can be resumed from another working folder."""
    return value.expanduser().resolve() if isinstance(value, Path) else value
