"""A sweep's runs, dealt into batches, and what a process does with one."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from parl_lite.evaluation import Scores
from parl_lite.experiments import loops
from parl_lite.experiments.checkpoints import Checkpoints
from parl_lite.experiments.folder import claim, read_record, recorded
from parl_lite.experiments.plan import Plan
from parl_lite.experiments.run import CONFIG, plan_for, record_of, save_results, scored, set_up
from parl_lite.experiments.updates import Learner, take_updates
from parl_lite.usercode import blame

Jobs = Mapping[Path, tuple[Plan, int]]  # for each folder, its arm's plan and its seed
Errors = dict[Path, str | None]


class Batch(NamedTuple):
    configs: dict[Path, dict[str, Any]]
    compiled: bool


def deal(jobs: Jobs, processes: int, lasting: bool = True) -> list[Batch]:
    """Runs that can share a cohort do, in batches that keep all the processes about equally busy.

    Only processes that last from one batch to the next can repay compiling.
    """
    kinds = defaultdict(list)
    for folder, (plan, _) in jobs.items():
        kinds[loops.kind(plan)].append(folder)
    batches = []
    for folders in kinds.values():
        plan = jobs[folders[0]][0]
        rounds = math.ceil(len(jobs) / processes / loops.most_runs(plan))
        count = math.ceil(len(folders) / math.ceil(len(jobs) / processes / rounds))
        compiled = lasting and loops.compiles(plan, len(folders) / min(processes, count))
        for number in range(count):
            part = folders[number * len(folders) // count : (number + 1) * len(folders) // count]
            batches.append(Batch({x: jobs[x][0].config | {"seed": jobs[x][1]} for x in part}, compiled))
    return sorted(batches, key=lambda batch: -len(batch.configs))


def carry_out(batch: Batch, report: Callable[[float], None]) -> Errors:
    """Start or resume a run in each folder. `report` is told how many runs' worth of updates are done."""
    errors: Errors = dict.fromkeys(batch.configs)

    @contextmanager
    def blamed(*folders: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # one run's failure must not cost the others
            errors.update(dict.fromkeys(folders, blame(error) or f"{type(error).__name__}: {error}"))

    with ExitStack() as held:
        cohorts: dict[Hashable, dict[Path, Learner]] = defaultdict(dict)
        prepared = {}
        for folder, config in batch.configs.items():
            with blamed(folder):
                plan = plan_for(folder, read_record(folder / CONFIG), config)
                held.enter_context(claim(folder, CONFIG, resume=True))
                with recorded(folder / CONFIG, record_of(plan)):
                    trainer, prepared[folder] = set_up(plan, show=False)
                learner = Learner(
                    plan, trainer, Checkpoints(folder, trainer, prepared[folder], len(batch.configs))
                )
                cohorts[loops.kind(plan) or folder, trainer.updates][folder] = learner

        trainers = [learner.trainer for cohort in cohorts.values() for learner in cohort.values()]
        for cohort in cohorts.values():
            with blamed(*cohort):
                take_updates(
                    [*cohort.values()], lambda _: report(sum(x.progress for x in trainers)), batch.compiled
                )
            baselines: dict[
                int, dict[str, Scores]
            ] = {}  # in one world they differ only by the number of tasks
            for folder, learner in cohort.items():
                if not errors[folder]:
                    with blamed(folder):
                        count = learner.plan.settings.eval_tasks
                        run = scored(learner, baselines=baselines.get(count))
                        baselines[count] = run.baselines
                        save_results(folder, learner.plan, run, prepared[folder])
    return errors
