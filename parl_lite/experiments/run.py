"""One run from start to end: plan, try one batch, train, evaluate, and save if asked to."""

import os
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from parl_lite.episodes import World
from parl_lite.evaluation import Scores, evaluate
from parl_lite.experiments import loops
from parl_lite.experiments.checkpoints import Checkpoints
from parl_lite.experiments.devices import announce
from parl_lite.experiments.folder import FORMAT, claim, read_record, recorded, refuse_changes
from parl_lite.experiments.plan import Plan, identity, label, make_plan
from parl_lite.experiments.plugins import find_world
from parl_lite.experiments.provenance import versions
from parl_lite.experiments.trial import try_one_batch
from parl_lite.experiments.updates import Keeper, Learner, take_updates
from parl_lite.experiments.world_settings import as_json
from parl_lite.seeding import seeded, threads
from parl_lite.support.files import write_json, writing
from parl_lite.support.terminal import progress_bar
from parl_lite.trainer import Trainer

CONFIG, SUMMARY, FIGURE = "config.json", "summary.json", "curves.png"


@dataclass(frozen=True, repr=False)
class Run:
    """A finished run."""

    world: World
    policy: torch.nn.Module  #: the trained orchestrator
    config: dict[str, Any]  #: every setting
    metrics: list[dict[str, Any]]  #: a row for each update
    eval: Scores  #: on held-out tasks
    baselines: dict[str, Scores]  #: on the same tasks

    @property
    def label(self) -> str:
        return label(self.config)

    def __repr__(self) -> str:
        return f"<Run {self.label}, seed {self.config['seed']}: F1 {self.eval['f1']:.3f}>"


def train(
    world: Any = None,
    *,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Train an orchestrator, and score it beside the world's baselines.

    `world` is a name ("search" unless given), "file.py:name", a class or an instance, and `seed` is 0 unless
    given. With `out` the run is saved in that folder. `resume` continues it there, with its own settings for
    all that are not given; that needs a world and a reward given by name. `progress` shows a bar.
    """
    given = {name: x for name, x in (("world", world), ("seed", seed)) if x is not None} | settings
    if out is None and resume:
        raise ValueError("resume needs `out`, the folder of the run")
    return carry_out(given, None if out is None else Path(out), resume=resume, progress=progress)


def carry_out(given: dict[str, Any], out: Path | None, *, resume: bool, progress: bool) -> Run:
    """`train`, with every setting in one dictionary."""
    stored = read_record(out / CONFIG) if out and resume else None
    plan = plan_for(out, stored, given) if out else make_plan(given)
    if not stored:
        for note in plan.notes:
            print(note, file=sys.stderr)
    announce(plan.settings.device, [plan.device], always=progress)
    if out is None:
        trainer, _ = set_up(plan, progress)
        return learn(plan, trainer, None, progress)

    with claim(out, CONFIG, resume):
        if resume and not stored:
            print(f"{out} holds no run yet, so this one starts from the beginning.", file=sys.stderr)
        with recorded(out / CONFIG, record_of(plan)):
            trainer, prepared = set_up(plan, progress)
        run = learn(plan, trainer, Checkpoints(out, trainer, prepared), progress)
        save_results(out, plan, run, prepared)
    return run


def record_of(plan: Plan) -> dict[str, Any]:
    return {"format": FORMAT, "config": plan.config, "sha256": plan.sha256, "objects": plan.objects}


def plan_for(out: Path, stored: dict[str, Any] | None, given: dict[str, Any]) -> Plan:
    """A new plan, or that of the folder's stored record, with which whatever is given must agree."""
    if not stored:
        return make_plan(given)
    if stored["objects"]:
        reason = f"its {stored['objects'][0]} was a Python object, and nothing can show that it is unchanged"
        raise ValueError(f"cannot resume {out}: {reason}; to make a run resumable, use FILE.py:NAME")
    if "world" in given:  # checked first, since another world would not know the stored settings
        before, now = stored["config"]["world"], find_world(given["world"]).name
        refuse_changes(out, {"world": before.rpartition(":")[2]}, {"world": now.rpartition(":")[2]})
    plan = make_plan(stored["config"] | given)
    refuse_changes(out, identity(stored["config"], stored["sha256"]), identity(plan.config, plan.sha256))
    return plan


def set_up(plan: Plan, show: bool, trial: bool = True) -> tuple[Trainer, dict[str, Any]]:
    """A trainer, tried on one batch unless `trial` is off, and the facts from the world's preparation."""
    loops.chosen_loop()  # a misspelt one must fail here, while the folder can still be given up
    with seeded(0, 0):
        facts = plan.world.prepare(plan.device) if hasattr(plan.world, "prepare") else None
    prepared = as_json(facts) if isinstance(facts, dict) else {}
    if show and (counts := [f"{name}: {x:,}" for name, x in prepared.items() if isinstance(x, int) and x]):
        print(", ".join(counts).replace("_", " "), file=sys.stderr)
    with threads(plan.settings.threads):
        trainer = plan.trainer()
        if trial:
            try_one_batch(trainer)
    return trainer, prepared


def learn(plan: Plan, trainer: Trainer, keeper: Keeper | None, progress: bool) -> Run:
    """The updates that are left, and then the held-out scores."""
    return scored(
        _trained(Learner(plan, trainer, keeper), f"training {label(plan.config)}", progress), progress
    )


def scored(learner: Learner, progress: bool = False, baselines: dict[str, Scores] | None = None) -> Run:
    """A trained run with its held-out scores, and the baselines' unless those are given."""
    if learner.error:
        raise learner.error
    plan, trainer, world = learner.plan, learner.trainer, learner.plan.world
    score = partial(evaluate, world, count=plan.settings.eval_tasks, device=plan.device)
    with threads(plan.settings.threads):
        if baselines is None:
            players = world.baselines(trainer.untrained_policy()) if hasattr(world, "baselines") else {}
            if hasattr(world, "trained_baselines"):
                players = players | world.trained_baselines(
                    trainer.policy, partial(train_alike, plan, progress)
                )
            baselines = {name: score(player) for name, player in players.items()}
        scores = score(partial(world.rollout, trainer.policy))
    return Run(world, trainer.policy, plan.config, learner.log, scores, baselines)


def train_alike(plan: Plan, progress: bool, world: World) -> torch.nn.Module:
    """The policy of another world, after training with this run's seed, reward and settings."""
    plan = replace(plan, world=world)
    trainer, _ = set_up(plan, show=False)
    return _trained(Learner(plan, trainer), "training a baseline", progress).trainer.policy


def _trained(learner: Learner, title: str, progress: bool) -> Learner:
    compiled = loops.compiles(learner.plan, runs=1)
    with progress_bar(title, learner.trainer.steps, progress) as report:
        take_updates([learner], report, compiled)
    if learner.error:
        raise learner.error
    return learner


def save_results(out: Path, plan: Plan, run: Run, prepared: dict[str, Any]) -> None:
    """The summary comes last, so a folder that has one is complete, and is left as it is."""
    if (out / SUMMARY).exists():
        return
    from parl_lite.viz.curves import learning_curves, placed_by_hand  # matplotlib loads only when needed
    from parl_lite.viz.style import save

    save(placed_by_hand(learning_curves([run])), out / FIGURE)
    if hasattr(run.world, "export_policy"):
        with writing(out):
            run.world.export_policy(run.policy, out)
    provenance = {"sha256": plan.sha256, "device": plan.device.type, "versions": versions(), **prepared}
    results = {"config": run.config, "eval": run.eval, "baselines": run.baselines, "provenance": provenance}
    write_json(out / SUMMARY, {"format": FORMAT} | results)
