"""Runs on the workers of a Dask scheduler. Each is trained there, and its folder is written here."""

import json
import multiprocessing
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loky import cpu_count

from parl_lite import __version__
from parl_lite.experiments import workers
from parl_lite.experiments.folder import CONFIG, RUN_FILES, SUMMARY
from parl_lite.experiments.plan import Plan, make_plan
from parl_lite.experiments.usercode import blame, run_file
from parl_lite.experiments.workers import Jobs, Result, make_batches
from parl_lite.support.errors import missing_extra
from parl_lite.support.files import write_atomically, write_json

PATIENCE = 4  # seconds to wait for the scheduler to answer
LIKELY_THREADS = 16  # to split the runs among, if no worker has come yet
LIMIT_MB = 100
CODE = ("world", "reward")  # settings written FILE.py:NAME


@dataclass
class Bundle:
    """The user's own files, packed for a machine that shares no disk with this one."""

    files: dict[str, bytes] = field(default_factory=dict)  # by their paths inside the bundle
    origins: dict[str, str] = field(default_factory=dict)  # each of its top folders, and where that came from
    places: dict[str, str] = field(default_factory=dict)  # a setting's value here, and inside

    def unpack(self, root: Path, config: dict[str, Any]) -> dict[str, Any]:
        """Write the files under `root`, and return the settings with those in place of the originals."""
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(root / name, content)
        moved = {key for key, x in config.items() if isinstance(x, str) and x in self.places}
        return config | {key: str(root / self.places[config[key]]) for key in moved}

    def with_origins(self, root: Path, message: str) -> str:
        """A message about the unpacked files, made to point at the originals."""
        for folder, origin in self.origins.items():
            message = message.replace(str(root / folder), origin)
        return message


def pack(plans: Iterable[Plan]) -> Bundle:
    """The files that the settings name, and the modules that such code has imported from beside itself."""
    bundle, folders, paths = Bundle(), dict[Path, str](), dict[str, Path]()
    for key, value in {
        (key, plan.config[key]) for plan in plans for key in plan.sha256 if key in plan.config
    }:
        path = Path(value.rpartition(":")[0] if key in CODE else value)
        folder = folders.setdefault(path.parent, f"from-{len(folders):06}")
        bundle.origins[folder] = str(path.parent)
        bundle.places[value] = f"{folder}/{path.name}{value.removeprefix(str(path))}"
        code = (
            [*_modules_in(path.parent), *map(path.parent.joinpath, run_file(path).imports)]
            if key in CODE
            else []
        )
        for file in [path, *code]:
            paths[f"{folder}/{file.relative_to(path.parent).as_posix()}"] = file
    if sum(path.stat().st_size for path in paths.values()) > LIMIT_MB * 10**6:
        raise ValueError(f"the files for the workers are larger than the limit of {LIMIT_MB} MB in all")
    bundle.files = {name: path.read_bytes() for name, path in paths.items()}
    return bundle


def _modules_in(folder: Path) -> Iterator[Path]:
    """Matched by name too, which leaves out the libraries of an environment that is in the same folder."""
    for name, module in list(sys.modules.items()):
        stem, file = folder.joinpath(*name.split(".")), getattr(module, "__dict__", {}).get("__file__")
        own = name.partition(".")[0] != "parl_lite"
        if own and file and Path(file) in (stem.with_suffix(".py"), stem / "__init__.py"):
            yield Path(file)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise missing_extra("a scheduler needs", error, "cluster") from error
    if not isinstance(address, str) or not address.rpartition(":")[2].isdecimal():
        raise ValueError(f"write the scheduler as tcp://HOST:PORT, not {address!r}")
    answer: Future[Any] = Future()

    def call() -> None:
        try:
            answer.set_result(Client(address, timeout=PATIENCE, set_as_default=False))
        except Exception as error:
            answer.set_exception(error)

    # In a thread, because Dask waits for ever on a port that takes the call and then says nothing.
    threading.Thread(target=call, daemon=True).start()
    try:
        client = answer.result(PATIENCE + 1)
    except Exception as error:
        raise ValueError(
            f"cannot reach a Dask scheduler at {address}: {str(error) or 'no answer'}"
        ) from error
    with client:
        refusals = client.run(_if_same_version(), on_error="return")
        if wrong := [f"the worker at {worker} {why}" for worker, why in sorted(refusals.items()) if why]:
            raise ValueError("; ".join(wrong))
        yield client


def _if_same_version() -> Callable[..., Any]:
    """A task for any worker. A local function is sent whole, so any version can run it."""
    ours = __version__

    def task(*work: Any) -> Any:
        """With no work, it only says what is wrong."""
        from importlib.util import find_spec

        theirs = find_spec("parl_lite") and __import__("parl_lite").__version__
        why = (
            "" if theirs == ours else f"has {f'parl-lite {theirs}' if theirs else 'no parl-lite'}, not {ours}"
        )
        if not work:
            return why
        if why:  # it has joined since the sweep began
            from distributed import get_worker

            return [f"the worker at {get_worker().address} {why}"] * len(work[0]), []
        from parl_lite.experiments.cluster import train_on_a_worker

        return train_on_a_worker(*work)

    return task


def run_all(client: Any, bundle: Bundle, jobs: Jobs) -> Iterator[Result]:
    """Like `workers.run_locally`. If a worker is lost, the scheduler gives its runs to another."""
    from distributed import as_completed

    threads = sum(client.nthreads().values())
    if jobs and not threads:
        print("The scheduler has no workers yet. Waiting for one.", file=sys.stderr)
    # As the result of a task, the bundle is sent once, and is made again if the worker that has it dies.
    sent, task = client.submit(dict, vars(bundle), pure=False), _if_same_version()
    futures = {
        client.submit(task, [plan.config for plan in batch.values()], sent, pure=False): batch
        for batch in make_batches(jobs, threads or LIKELY_THREADS)
    }
    for future in as_completed(futures, loop=client.loop):
        plans = futures.pop(future)
        try:
            outcomes, notices = future.result()
        except CancelledError:
            raise ValueError("the scheduler has gone; the finished runs are kept for --resume") from None
        except Exception as trouble:  # such as workers dying one after another
            outcomes, notices = [f"{type(trouble).__name__}: {trouble}"] * len(plans), []
        future.release()
        errors = {}
        for (folder, plan), outcome in zip(plans.items(), outcomes, strict=True):
            errors[folder] = outcome if isinstance(outcome, str) else None
            if not errors[folder]:
                _save(folder, plan.config, outcome)
        yield Result(errors, notices)


def train_on_a_worker(configs: list[dict[str, Any]], packed: dict[str, Any]) -> tuple[list[Any], list[str]]:
    """Each run's files or else its error, and the notices.

    The work is in a new process: the trainer seeds global generators, which the worker's other threads also
    draw on, and a worker would remember the modules of an earlier sweep.
    """
    multiprocessing.current_process().daemon = False  # as a daemon, which Dask makes it, it may start none
    with tempfile.TemporaryDirectory() as scratch:
        root, bundle = Path(scratch).resolve(), Bundle(**packed)
        here = {root / f"run-{number}": bundle.unpack(root, x) for number, x in enumerate(configs)}
        ((errors, notices),) = workers.in_processes(_train_configs, [here], 1, lambda done: None)
        return [
            bundle.with_origins(root, error) if error else {x: (folder / x).read_bytes() for x in RUN_FILES}
            for folder, error in errors.items()
        ], [bundle.with_origins(root, notice) for notice in notices]


def _train_configs(configs: dict[Path, dict[str, Any]], report: workers.Report) -> Result:
    """This machine has its own paths and devices, so it makes its own plans."""
    try:
        plans = {folder: make_plan({}, base=config) for folder, config in configs.items()}
    except Exception as error:
        return Result(dict.fromkeys(configs, blame(error) or str(error)), [])
    runs = len(plans) * cpu_count()  # as if each core had such a batch
    return workers.train_batch(
        {folder: workers.for_sweep(plan, runs) for folder, plan in plans.items()}, report
    )


def _save(folder: Path, config: dict[str, Any], files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in RUN_FILES:
        if name in (CONFIG, SUMMARY):  # with this machine's paths, not the worker's
            write_json(folder / name, json.loads(files[name]) | {"config": config})
        else:
            write_atomically(folder / name, files[name])
