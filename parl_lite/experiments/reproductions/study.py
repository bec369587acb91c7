"""One carrying-out of a reproduction, and the folder that it fills."""

import ast
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from parl_lite.evaluation import SCORES
from parl_lite.experiments import cluster
from parl_lite.experiments.arms import Arm, varied
from parl_lite.experiments.folder import FORMAT, claim, read_record, recorded, refuse_changes
from parl_lite.experiments.plan import Plan, identity, make_plan
from parl_lite.experiments.provenance import commit, hardware, versions
from parl_lite.experiments.recordings import Recording
from parl_lite.experiments.reproductions.catalogue import check, find
from parl_lite.experiments.reproductions.parameters import Parameters
from parl_lite.experiments.reproductions.verdicts import Finding, Verdicts
from parl_lite.experiments.run import Run, set_up
from parl_lite.experiments.sweeps import RECORD as SWEEP_RECORD
from parl_lite.experiments.sweeps import RESULTS, SavedRun, reopen, run_arms
from parl_lite.experiments.workers import for_sweep
from parl_lite.seeding import threads
from parl_lite.support.files import write_atomically, write_json
from parl_lite.viz.style import Figure, save

RECORD, VERDICTS = "record.json", "verdicts.json"
SWEEP, TUNING, MEASURED = "sweep", "tuning", "measured"  # folders
WHERE = {"out", "resume", "scheduler"}  # these change no result, and are not recorded

Arms = dict[str, list[Any]]  # each arm's finished runs
Rows = Iterable[dict[str, Any]]


class Study:
    """Checks the parameters, and makes the folder or finds it again. Nothing is trained yet."""

    def __init__(self, name: str, given: Mapping[str, Any]) -> None:
        given = {key: value for key, value in given.items() if value is not None}
        asked = check(name, given)
        if asked.resume and not asked.out:
            raise ValueError("resume needs `out`, the folder of the reproduction")
        self.out = Path(asked.out or f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}").expanduser()
        stored = read_record(self.out / RECORD) if asked.resume else None
        self.parameters: Any = check(name, stored["parameters"] | given) if stored else asked
        self.arms: dict[str, Plan] = self.parameters.arms()
        self.failures: dict[str, str] = {}

        runs = len(self.arms) * self.parameters.seeds
        self.devices = [for_sweep(plan, runs).device for plan in self.arms.values()]
        record = _record(name, self.parameters, self.arms) | {"hardware": hardware(self.devices[-1])}
        if stored:
            refuse_changes(self.out, _identity(stored), _identity(record))
            return
        if asked.scheduler is not None:
            with cluster.connect(asked.scheduler):  # an unreachable one leaves no folder
                pass
        with claim(self.out, RECORD, asked.resume), recorded(self.out / RECORD, record):
            set_up(list(self.arms.values())[-1], show=False)  # a fault in the user's code leaves it free

    def tune(self, names: Collection[str]) -> Arms:
        """Train these arms on the tuning seeds, which no verdict uses."""
        return self._train(TUNING, names, self.parameters.tuning_range())

    def runs(self, names: Collection[str] | None = None) -> Arms:
        """Train what is missing of these arms, or of all, and write `results.csv`."""
        runs = self._train(SWEEP, names or self.arms, _seeds(self.parameters))
        rows = [
            {"arm": run.label, "seed": run.config["seed"]} | {score: run.eval[score] for score in SCORES}
            for arm in runs.values()
            for run in arm
        ]
        _write(self.out / RESULTS, rows)
        return runs

    def measure(self, name: str, runs: Sequence[SavedRun], rows: Callable[[Run], Rows]) -> pd.DataFrame:
        """A table of `rows(run)` for each run, opened again with its world and policy on this CPU."""
        with threads(1):
            table = [
                {"arm": x.label, "seed": x.config["seed"]} | row for x in runs for row in rows(reopen(x))
            ]
        (self.out / MEASURED).mkdir(exist_ok=True)
        return _write(self.out / MEASURED / f"{name}.csv", table)

    def keep(self, name: str, figure: Figure) -> Figure:
        save(figure, self.out / f"{name}.png")
        return figure

    def conclude(self, findings: Sequence[Finding]) -> Verdicts:
        verdicts = [asdict(x) | {"verdict": x.verdict, "why": x.why} for x in findings]
        write_json(self.out / VERDICTS, {"format": FORMAT, "findings": verdicts, "failures": self.failures})
        return Verdicts(findings)

    def _train(self, part: str, names: Collection[str], seeds: range) -> Arms:
        plans = {name: make_plan(self.arms[name].config | {"seed": seeds.start}) for name in names}
        keys = [key for key in varied([plan.config for plan in plans.values()]) if key != "preset"]
        arms = [Arm({key: plan.config[key] for key in keys}, plan) for plan in plans.values()]
        if stored := read_record(self.out / part / SWEEP_RECORD):  # a mended tuning run may change the choice
            for arm, before in zip(arms, stored["arms"], strict=True):
                chosen = {key: x for key, x in before["point"].items() if key not in before["sha256"]}
                refuse_changes(self.out / part, chosen, arm.plan.config)

        scheduler = self.parameters.scheduler
        result = run_arms(self.out / part, arms, len(seeds), resume=True, progress=False, scheduler=scheduler)
        for folder, error in result.failures.items():
            run = folder if part == SWEEP else f"{folder} of {part}"
            print(f"Run {run} failed: {error}")
            self.failures[run] = error
        if not result.runs:
            raise ValueError(f"every run failed; the first with: {next(iter(result.failures.values()))}")
        return {
            name: [replace(run, label=name) for run in result.runs if run.point is arm.point]
            for name, arm in zip(plans, arms, strict=True)
        }

    def _repr_markdown_(self) -> str:
        count, seeds = self.parameters.run_count(), self.parameters.seeds
        return f"This trains {count} runs, and judges each arm on {seeds} of them."


class RecordedStudy:
    """Stands in for a `Study` with the package's recording of the full size. It writes nothing."""

    def __init__(self, name: str) -> None:
        self.recording = Recording(name)
        self.parameters: Any = check(name, {})
        self.arms: dict[str, Plan] = self.parameters.arms()

    def tune(self, names: Collection[str]) -> Arms:
        return self._select(names, self.parameters.tuning_range())

    def runs(self, names: Collection[str] | None = None) -> Arms:
        return self._select(names or self.arms, _seeds(self.parameters))

    def measure(self, name: str, runs: Sequence[Any], rows: Callable[[Run], Rows]) -> pd.DataFrame:
        return self.table(name)

    def table(self, name: str) -> pd.DataFrame:
        """What the reproduction measured under this name."""
        return pd.read_csv(self.recording.folder / MEASURED / f"{name}.csv")

    def keep(self, name: str, figure: Figure) -> Figure:
        return figure

    def conclude(self, findings: Sequence[Finding]) -> Verdicts:
        return Verdicts(findings)

    def _select(self, names: Collection[str], seeds: range) -> Arms:
        keys = [key for key in self.recording.record["varied"] if key != "seed"]
        found = {
            x: self.recording.select(x, **{key: self.arms[x].config[key] for key in keys}) for x in names
        }
        return {name: [run for run in runs if run.config["seed"] in seeds] for name, runs in found.items()}

    def _repr_markdown_(self) -> str:
        return self.recording._repr_markdown_()


def begin(name: str, notebook: Mapping[str, Any]) -> Study | RecordedStudy:
    """From a notebook's `globals()`. With no parameter set, it shows the recording.

    Papermill only warns of a misspelt parameter, so the cell that it added is read for its names.
    """
    added = [ast.parse(cell) for cell in notebook.get("In", []) if cell.startswith("# Parameters\n")]
    names = [x.id for cell in added for x in ast.walk(cell) if isinstance(x, ast.Name)]
    given = {key: notebook.get(key) for key in [*find(name).model_fields, *names]}
    check(name, given)
    return Study(name, given) if any(x is not None for x in given.values()) else RecordedStudy(name)


def _seeds(parameters: Parameters) -> range:
    return range(parameters.seed, parameters.seed + parameters.seeds)


def _write(path: Path, rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    write_atomically(path, table.to_csv(index=False).encode())
    return table


def _record(name: str, parameters: Parameters, arms: Mapping[str, Plan]) -> dict[str, Any]:
    chosen, last = parameters.model_dump(exclude=WHERE), list(arms.values())[-1]
    return {
        "format": FORMAT,
        "reproduction": name,
        # With whole paths to the user's files, so that it resumes from anywhere.
        "parameters": chosen | {key: last.config[key] for key in ("world", "reward") if chosen.get(key)},
        "arms": {arm: {"config": plan.config, "sha256": plan.sha256} for arm, plan in arms.items()},
        "versions": versions(),
        "commit": commit(),
    }


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    """All that may not change on resuming. The arms' own settings come from these, and from the files."""
    last = list(record["arms"].values())[-1]
    return identity(record["parameters"], last["sha256"]) | {"the reproduction": record["reproduction"]}
