"""Runs on the workers of a Dask scheduler. Each is trained there, and its folder is written here."""

import json
import multiprocessing
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parl_lite import __version__
from parl_lite.experiments import workers
from parl_lite.experiments.batches import Batch, Jobs, deal
from parl_lite.experiments.checkpoints import CHECKPOINT, LOG
from parl_lite.experiments.luggage import Luggage
from parl_lite.experiments.run import CONFIG, FIGURE, SUMMARY
from parl_lite.support.errors import missing_extra
from parl_lite.support.files import write_atomically, write_json

PATIENCE = 4  # seconds to wait for the scheduler to answer
LIKELY_THREADS = 16  # to deal the runs for, if no worker has come yet
FILES = (CONFIG, LOG, CHECKPOINT, FIGURE, SUMMARY)  # in this order, so that half of them can be resumed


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

            return [({}, f"the worker at {get_worker().address} {why}")] * len(work[0])
        from parl_lite.experiments.cluster import train_on_a_worker

        return train_on_a_worker(*work)

    return task


def run_all(client: Any, luggage: Luggage, jobs: Jobs) -> Iterator[tuple[Path, str | None]]:
    """Like `workers.run_all`. If a worker is lost, the scheduler gives its runs to another."""
    from distributed import as_completed

    threads = sum(client.nthreads().values())
    if jobs and not threads:
        print("The scheduler has no workers yet. Waiting for one.", file=sys.stderr)
    # As the result of a task, the luggage is sent once, and is made again if the worker that has it dies.
    sent = client.submit(dict, vars(luggage), pure=False)
    futures = {
        client.submit(_if_same_version(), [*batch.configs.values()], sent, pure=False): batch
        for batch in deal(jobs, threads or LIKELY_THREADS, lasting=False)
    }
    for future in as_completed(futures, loop=client.loop):
        configs = futures.pop(future).configs
        try:
            results = future.result()
        except CancelledError:
            raise ValueError("the scheduler has gone; the finished runs are kept for --resume") from None
        except Exception as trouble:  # such as workers dying one after another
            results = [({}, f"{type(trouble).__name__}: {trouble}")] * len(configs)
        future.release()
        for (folder, config), (files, error) in zip(configs.items(), results, strict=True):
            if not error:
                _save(folder, config, files)
            yield folder, error


def train_on_a_worker(
    configs: list[dict[str, Any]], packed: dict[str, Any]
) -> list[tuple[dict[str, bytes], str | None]]:
    """In a new process: the trainer seeds global generators, which the worker's other threads also draw on,
    and a worker would remember the modules of an earlier sweep."""
    multiprocessing.current_process().daemon = False  # as a daemon, which Dask makes it, it may start none
    with tempfile.TemporaryDirectory() as scratch:
        root, luggage = Path(scratch).resolve(), Luggage(**packed)
        here = {root / f"run-{number}": luggage.unpack(root, x) for number, x in enumerate(configs)}
        return [
            ({}, luggage.as_at_home(root, error))
            if error
            else ({x: (folder / x).read_bytes() for x in FILES}, None)
            for folder, error in workers.run_batches([Batch(here, compiled=False)], 1, lambda done: None)
        ]


def _save(folder: Path, config: dict[str, Any], files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        if name in (CONFIG, SUMMARY):  # with this machine's paths, not the worker's
            write_json(folder / name, json.loads(files[name]) | {"config": config})
        else:
            write_atomically(folder / name, files[name])
