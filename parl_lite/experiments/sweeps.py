"""Many runs, over presets, a grid of settings and seeds, on all local cores or on a cluster."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch

from parl_lite.evaluation import SCORES, Scores
from parl_lite.experiments import cluster, workers
from parl_lite.experiments.arms import Arm, arms_again, labels, make_arms
from parl_lite.experiments.batches import Jobs
from parl_lite.experiments.checkpoints import CHECKPOINT, LOG
from parl_lite.experiments.devices import announce
from parl_lite.experiments.folder import FORMAT, claim, read_record, recorded
from parl_lite.experiments.luggage import pack
from parl_lite.experiments.plan import label, make_plan
from parl_lite.experiments.run import FIGURE, SUMMARY, Run, set_up
from parl_lite.support.files import write_atomically
from parl_lite.support.sheets import as_text
from parl_lite.support.terminal import progress_bar
from parl_lite.viz.curves import MOST_ARMS, learning_curves, placed_by_hand
from parl_lite.viz.style import save

RECORD, RESULTS = "sweep.json", "results.csv"

# Takes the jobs and a function to report progress to. Yields the folders as they end, with an error or None.
RunAll = Callable[[Jobs, Callable[[float], None]], Iterator[tuple[Path, str | None]]]


class Place(NamedTuple):
    arm: Arm
    label: str
    seed: int


@dataclass(frozen=True, repr=False)
class SavedRun:
    """A finished run of a sweep, as its folder has it."""

    folder: Path
    label: str  #: its preset and its place in the grid
    point: dict[str, Any]  #: the grid's settings
    config: dict[str, Any]
    eval: Scores
    baselines: dict[str, Scores]

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.folder / LOG).read_bytes().splitlines()]


@dataclass(frozen=True, repr=False)
class Sweep:
    """A finished sweep."""

    runs: list[SavedRun]  #: each has `label`, `config`, `metrics`, `eval` and `baselines`, like a `Run`
    failures: dict[str, str]  #: the error of each run that had one, by the name of its folder

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run: `preset`, `seed`, the grid's keys and the four scores.

        Where a reward takes the place of the preset, `preset` has the reward's name.
        """
        return pd.DataFrame(
            {"preset": label(run.config), "seed": run.config["seed"], **run.point}
            | {score: run.eval[score] for score in SCORES}
            for run in self.runs
        )


def sweep(
    out: str | os.PathLike[str],
    *,
    presets: Sequence[str] = (),
    grid: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    progress: bool = False,
    scheduler: str | None = None,
) -> Sweep:
    """Run each preset at each point of the grid, for `seeds` seeds (3 unless given), into the folder `out`.

    `settings` apply to every run, and the seeds count up from its `seed`. The runs are in new processes, so
    a script must call this under `if __name__ == "__main__":`. With `scheduler`, the address of a Dask
    scheduler, they are on its workers.
    """
    out, settings = Path(out), settings or {}
    stored = read_record(out / RECORD) if resume else None
    if seeds is None:
        seeds = stored["seeds"] if stored else 3
    grid = {key: x.tolist() if hasattr(x, "tolist") else x for key, x in (grid or {}).items()}
    if stored:
        arms = arms_again(out, stored, presets, grid, seeds, settings)
    else:
        arms = make_arms(presets, grid, seeds, settings)
    for note in dict.fromkeys(note for arm in arms for note in arm.plan.notes):
        print(note, file=sys.stderr)
    return run_arms(out, arms, seeds, resume=resume, progress=progress, scheduler=scheduler)


def run_arms(
    out: Path, arms: list[Arm], seeds: int, *, resume: bool, progress: bool, scheduler: str | None
) -> Sweep:
    """`sweep`, for arms that need not be a grid. The caller has checked them against a stored sweep."""
    if scheduler is None:
        arms = [arm._replace(plan=workers.for_sweep(arm.plan, len(arms) * seeds)) for arm in arms]
        announce(arms[0].plan.settings.device, [arm.plan.device for arm in arms], always=progress)
    places = _places(out / "runs", arms, seeds)
    with _runner(scheduler, arms) as run_all, claim(out, RECORD, resume):
        with recorded(out / RECORD, {"format": FORMAT, "seeds": seeds, "arms": [a.record() for a in arms]}):
            for arm in arms:  # a fault shows once, here, and a world's cache is filled once
                set_up(arm.plan, show=progress and arm is arms[0])
        result = _run_what_is_missing(out, places, run_all, progress)
        if result.runs and len(arms) <= MOST_ARMS:
            save(placed_by_hand(learning_curves(result.runs)), out / FIGURE)
    return result


def _places(runs: Path, arms: list[Arm], seeds: int) -> dict[Path, Place]:
    """A folder for each run, as ARM-NAME-seedN. One that is there already is known by its two numbers."""
    there = {(x.name.partition("-")[0], x.name.rpartition("-")[2]): x for x in runs.glob("*-seed*")}
    places = {}
    for number, (arm, name) in enumerate(zip(arms, labels(arms), strict=True), 1):
        for seed in range(arm.plan.settings.seed, arm.plan.settings.seed + seeds):
            new = runs / f"{number}-{label(arm.plan.config)}-seed{seed}"
            places[there.get((str(number), f"seed{seed}"), new)] = Place(arm, name, seed)
    return places


@contextmanager
def _runner(scheduler: str | None, arms: list[Arm]) -> Iterator[RunAll]:
    if scheduler is None:
        yield workers.run_all
    else:
        with cluster.connect(scheduler) as client:
            # Packed as late as can be, since a world may import more as it is set up.
            yield lambda jobs, report: cluster.run_all(client, pack(arm.plan for arm in arms), jobs)


def _run_what_is_missing(out: Path, places: dict[Path, Place], run_all: RunAll, progress: bool) -> Sweep:
    done = {folder: _load(folder, place) for folder, place in places.items() if (folder / SUMMARY).exists()}
    jobs = {folder: (arm.plan, seed) for folder, (arm, _, seed) in places.items() if folder not in done}
    failures: dict[str, str] = {}
    try:
        with progress_bar("runs", len(places), progress) as report:
            before = len(done)
            report(before)
            # A cohort's runs all end at once, so their updates count on the way.
            for folder, error in run_all(jobs, lambda trained: report(before + int(trained))):
                if error:
                    failures[folder.name] = error
                else:
                    done[folder] = _load(folder, places[folder])
                report(len(done) + len(failures))
    finally:  # an interrupted sweep still lists what it finished
        result = Sweep([done[folder] for folder in places if folder in done], failures)
        if result.runs:
            write_atomically(out / RESULTS, result.results.map(as_text).to_csv(index=False).encode())
    return result


def reopen(run: SavedRun) -> Run:
    """With its world and its trained policy, on the CPU."""
    trainer = make_plan(run.config | {"device": "cpu"}).trainer()
    trainer.load_state_dict(torch.load(run.folder / CHECKPOINT, weights_only=True))
    return Run(trainer.world, trainer.policy, run.config, run.metrics, run.eval, run.baselines)


def _load(folder: Path, place: Place) -> SavedRun:
    summary = read_record(folder / SUMMARY)
    assert summary is not None
    return SavedRun(
        folder, place.label, place.arm.point, summary["config"], summary["eval"], summary["baselines"]
    )
