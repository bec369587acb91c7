"""A sweep's runs, dealt into batches, and what a process does with one."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch

from parl_lite.evaluation import Scores
from parl_lite.experiments import loops
from parl_lite.experiments.checkpoints import Checkpoints
from parl_lite.experiments.folder import claim, read_record, recorded
from parl_lite.experiments.plan import Plan
from parl_lite.experiments.run import CONFIG, plan_for, record_of, save_results, scored, set_up
from parl_lite.experiments.updates import Learner, take_updates
from parl_lite.experiments.usercode import blame

Jobs = Mapping[Path, tuple[Plan, int]]  # for each folder, its arm's plan and its seed
Errors = dict[Path, str | None]


class Batch(NamedTuple):
    configs: dict[Path, dict[str, Any]]
    compiled: bool
    device: torch.device | None = None  # None leaves `auto` to the machine that trains it


class Opened(NamedTuple):
    folder: Path
    learner: Learner
    prepared: dict[str, Any]


def deal(jobs: Jobs, processes: int, lasting: bool = True) -> list[Batch]:
    """Runs that can share a cohort do, in batches that keep all the processes about equally busy.

    Only processes that last from one batch to the next can repay compiling.
    """
    kinds = defaultdict(list)
    for folder, (plan, _) in jobs.items():
        kinds[loops.kind(plan), plan.device].append(folder)
    batches = []
    for folders in kinds.values():
        plan = jobs[folders[0]][0]
        each = len(jobs) / processes
        rounds = math.ceil(each / loops.most_runs(plan))
        size = math.ceil(each / rounds)
        count = math.ceil(len(folders) / size)
        compiled = lasting and loops.compiles(plan, len(folders) / min(processes, count))
        for number in range(count):
            part = folders[number * len(folders) // count : (number + 1) * len(folders) // count]
            configs = {x: jobs[x][0].config | {"seed": jobs[x][1]} for x in part}
            batches.append(Batch(configs, compiled, plan.device))
    return sorted(batches, key=lambda batch: -len(batch.configs))


def carry_out(batch: Batch, report: Callable[[float], None]) -> Errors:
    """Start or resume a run in each folder. `report` is told how many runs' worth of updates are done."""
    errors: Errors = dict.fromkeys(batch.configs)
    suspects: list[Path] = []
    with ExitStack() as locks:
        cohorts: dict[Hashable, list[Opened]] = defaultdict(list)
        for folder, config in batch.configs.items():
            with _blamed(errors, folder):
                run = _open(folder, config, locks, batch)
                cohorts[loops.kind(run.learner.plan) or folder, run.learner.trainer.updates].append(run)

        trainers = [run.learner.trainer for run in chain(*cohorts.values())]
        for cohort in cohorts.values():
            folders, learners = [run.folder for run in cohort], [run.learner for run in cohort]
            with _blamed(errors, *folders):
                take_updates(learners, lambda _: report(sum(x.progress for x in trainers)), batch.compiled)
            if not errors[folders[0]]:
                _finish(cohort, errors)
            elif len(cohort) > 1:
                suspects += folders
    for folder in suspects:  # nothing says whose fault it was, so each goes on alone from its checkpoint
        errors |= carry_out(Batch({folder: batch.configs[folder]}, False, batch.device), lambda done: None)
    return errors


def _open(folder: Path, config: dict[str, Any], locks: ExitStack, batch: Batch) -> Opened:
    plan, among = plan_for(folder, read_record(folder / CONFIG), config), len(batch.configs)
    plan = replace(plan, device=batch.device) if batch.device else loops.in_cohort(plan, among)
    locks.enter_context(claim(folder, CONFIG, resume=True))
    with recorded(folder / CONFIG, record_of(plan)):
        # The sweep has tried each arm. Only a user's code might still fail on one seed, or in this process.
        trainer, prepared = set_up(plan, show=False, trial=not loops.batched(plan))
    return Opened(folder, Learner(plan, trainer, Checkpoints(folder, trainer, prepared, among)), prepared)


def _finish(cohort: list[Opened], errors: Errors) -> None:
    baselines: dict[int, dict[str, Scores]] = {}  # in one world they differ only by the number of tasks
    for folder, learner, prepared in cohort:
        with _blamed(errors, folder):
            count = learner.plan.settings.eval_tasks
            run = scored(learner, baselines=baselines.get(count))
            baselines[count] = run.baselines
            save_results(folder, learner.plan, run, prepared)


@contextmanager
def _blamed(errors: Errors, *folders: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # one run's failure must not cost the others
        errors.update(dict.fromkeys(folders, blame(error) or f"{type(error).__name__}: {error}"))
