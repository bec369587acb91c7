"""From the settings that were given to a checked plan for one run. Nothing slow happens here."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from parl_lite.episodes import Reward, World
from parl_lite.experiments import plugins
from parl_lite.experiments.adapters import OTHER_REWARDS
from parl_lite.experiments.devices import choose_device
from parl_lite.experiments.presets import LAMBDAS, PRESETS, REWARDS
from parl_lite.experiments.rivals import FadingEntropy, penalised
from parl_lite.experiments.settings import NEWER, Checked, Settings, validate
from parl_lite.experiments.world_settings import arguments, as_json, settings_of, survives_json
from parl_lite.loss import advantages_kernel, narrowed
from parl_lite.other_rewards import dler_advantages
from parl_lite.rewards import ConvexReward, StagedReward
from parl_lite.seeding import seeded
from parl_lite.support.errors import unknown
from parl_lite.support.files import sha256
from parl_lite.trainer import Trainer


@dataclass(frozen=True)
class Plan:
    settings: Settings
    world: World
    reward: Reward
    device: torch.device
    config: dict[str, Any]  # every setting as it applies, ready for JSON
    sha256: dict[str, str]  # of each file that a setting names, and of each that those import
    notes: list[str]  # on settings that were given and do not apply
    objects: list[str]  # settings given as Python objects, which `config` cannot bring back

    def trainer(self) -> Trainer:
        settings = self.settings
        reward = self.reward.kernel if type(self.reward) in (StagedReward, ConvexReward) else self.reward  # type: ignore[attr-defined]
        shared = {"seed", "steps", "tasks", "group_size", "epochs", "learning_rate", "tau", "entropy"}
        kind = partial(FadingEntropy, over=settings.entropy_anneal) if settings.entropy_anneal else Trainer
        dler = settings.advantages == "dler"
        return kind(
            world=self.world,
            reward=penalised(reward, settings) if settings.lambda_critical else reward,
            advantages=dler_advantages if dler else partial(advantages_kernel, normalize=settings.normalize),
            drop_ties=dler,
            clip_range=partial(
                narrowed, alpha=settings.alpha, beta=settings.beta, share=settings.clip_narrowing
            ),
            ppo=settings.clip == "ppo",
            device=self.device,
            **settings.model_dump(include=shared),
        )


def make_plan(given: Mapping[str, Any]) -> Plan:
    """Later wins: the trainer's defaults, the world's, the preset's, and what was given."""
    found = plugins.find_world(given.get("world", "search"))
    built = not inspect.isclass(found.value) and not inspect.isfunction(found.value)
    own_model = Checked if built else settings_of(found.value)
    defaults = getattr(found.value, "defaults", {})
    _refuse_unknown([*defaults, *given], ["world", "reward", *Settings.model_fields, *own_model.model_fields])

    preset = str(given.get("preset", defaults.get("preset")) or "parl")
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    values = {"reward": "staged", **defaults, **PRESETS[preset].brings, **given, "preset": preset}
    values["device"] = str(values.get("device", "auto"))
    off, why = _switched_off(preset, values["reward"])
    shared = {name: x for name, x in values.items() if name not in own_model.model_fields}
    settings = validate(Settings, shared).model_copy(update=dict.fromkeys(off, 0.0))
    reward = _find_reward(values["reward"], settings)

    own = arguments(own_model, values)
    files = {"world": found.file, "reward": reward.file} | own
    hashes = {name: sha256(x) for name, x in files.items() if isinstance(x, Path) and not x.is_dir()}
    for name, code in (("world", found), ("reward", reward)):
        hashes |= {f"{name}'s {file}": digest for file, digest in code.imports.items()}
    with seeded(0, 0):  # subagents with random weights must be the same in every run
        world = found.value if built else found.value(**own)
    if not isinstance(world, World):
        raise ValueError(f"{found.name} is no world: it needs draw_tasks, build_policy and rollout")

    notes = [f"{name} is switched off {why}." for name in off if given.get(name)]
    if settings.bonus_scale != 1 and reward.name not in OTHER_REWARDS:
        notes.append(f"bonus_scale does not apply to the reward {reward.name}.")
    objects = [name for name in ("world", "reward") if not isinstance(values.get(name, ""), str)]
    config = as_json({"world": found.name, "reward": reward.name} | settings.model_dump() | own)
    return Plan(
        settings,
        world,
        reward.value,
        choose_device(settings.device, world, settings.tasks * settings.group_size),
        config=config | {"preset": preset_in_force(config)},
        sha256=hashes,
        notes=notes,
        objects=objects + [name for name in own if name in given and not survives_json(own_model, name, own)],
    )


def preset_in_force(config: Mapping[str, Any]) -> str | None:
    """None with a user's own reward, which leaves nothing of a preset unless that changes the learner."""
    built_in = config.get("reward") in (*REWARDS, *OTHER_REWARDS)
    preset = config.get("preset")
    return preset if built_in or (preset and PRESETS[preset].changes_the_learner) else None


def label(config: Mapping[str, Any]) -> str:
    """What a run is named for: its preset, or a reward to which presets do not apply."""
    reward, preset = config["reward"], config["preset"]
    if reward in REWARDS:
        return str(preset)
    file, _, name = reward.rpartition(":")
    if reward not in OTHER_REWARDS and name in (*PRESETS, *OTHER_REWARDS):  # it must not pass for one of ours
        name = f"{Path(file).stem or 'own'}.{name}"
    return f"{name}+{preset}" if preset and PRESETS[preset].changes_the_learner else str(name)


def identity(config: dict[str, Any], sha256: dict[str, str]) -> dict[str, Any]:
    """What may not change when resuming. A run may move to another device, and its files to other folders."""
    same = {name: x for name, x in (NEWER | config).items() if name != "device" and name not in sha256}
    inside = {name: config[name].rpartition(":")[2] for name in ("world", "reward") if name in sha256}
    files = {f"the SHA-256 of the {name} file": digest for name, digest in sha256.items()}
    return same | {"preset": preset_in_force(config)} | inside | files


def _find_reward(spec: Any, settings: Settings) -> plugins.Found:
    if isinstance(spec, str) and not plugins.names_a_file(spec):
        if spec in OTHER_REWARDS:
            return plugins.Found(partial(OTHER_REWARDS[spec], settings), spec)
        if spec not in REWARDS:
            raise unknown("reward", spec, [*REWARDS, *OTHER_REWARDS])
        return plugins.Found(REWARDS[spec](settings), spec)
    found = plugins.find_own(spec)
    try:
        with seeded(0, 0):
            reward: Any = found.value() if inspect.isclass(found.value) else found.value
        inspect.signature(reward).bind("episodes", "progress")
    except TypeError as error:
        raise ValueError(f"the reward {found.name} must take (episodes, progress)") from error
    return found._replace(value=reward)


def _refuse_unknown(names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            if owners := plugins.worlds_with_setting(name):
                raise ValueError(f"{name} is a setting of the {' or '.join(owners)} world, not of this one")
            raise unknown("setting", name, known)


def _switched_off(preset: str, reward: Any) -> tuple[tuple[str, ...], str]:
    if reward in list(OTHER_REWARDS):
        return LAMBDAS, f"by the reward {reward}"
    if reward not in list(REWARDS):
        return LAMBDAS, "by your own reward"
    if reward == "convex":
        return (*PRESETS[preset].off, "lambda_finish"), f"in the {preset} preset with the convex reward"
    return PRESETS[preset].off, f"in the {preset} preset"
