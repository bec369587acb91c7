"""Runs in other processes, which end when this one does, however it ends."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

import torch

from parl_lite.experiments import loops, worker
from parl_lite.experiments.batches import Batch, Jobs, deal
from parl_lite.experiments.plan import Plan

MOST_ON_A_GPU = 4  # each process takes its own share of the card's memory
COHORT_ON_A_GPU = 4 * 10**9  # free bytes that a process needs to train one
SECONDS_BETWEEN_REPORTS = 0.5


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_sweep(plan: Plan, runs: int) -> Plan:
    """On the device that suits it as one of this many runs, which this machine's cores share."""
    return loops.in_cohort(plan, runs // core_count())


def process_count(plans: Iterable[Plan]) -> int:
    """One for each core, unless they have a GPU to share."""
    most = 61  # Windows allows no more
    for plan in plans:
        if plan.device.type == "cuda" and loops.batched(plan):  # the draws and the figures are the CPU's work
            most = min(most, torch.cuda.mem_get_info()[0] // COHORT_ON_A_GPU)
        elif plan.device.type != "cpu":
            most = min(most, MOST_ON_A_GPU)
    return max(1, min(most, core_count()))


def run_all(jobs: Jobs, report: Callable[[float], None]) -> Iterator[tuple[Path, str | None]]:
    """Start or resume a run in each folder. Yield the folder as each ends, with its error if it had one."""
    if jobs:
        count = process_count({id(plan): plan for plan, _ in jobs.values()}.values())
        yield from run_batches(deal(jobs, count), count, report)


def run_batches(
    batches: Sequence[Batch], processes: int, report: Callable[[float], None]
) -> Iterator[tuple[Path, str | None]]:
    """`report` is told, now and then, how many runs' worth of updates are done."""
    context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
    their_end, our_end = context.Pipe(duplex=False)
    done = context.RawArray("d", len(batches))
    pool = ProcessPoolExecutor(min(processes, len(batches)), context, worker.start, (their_end, done))
    try:
        with _ctrl_c_held_back():
            futures = {pool.submit(worker.run, number, batch): batch for number, batch in enumerate(batches)}
        while futures:
            for future in wait(futures, SECONDS_BETWEEN_REPORTS, FIRST_COMPLETED).done:
                batch = futures.pop(future)
                try:
                    errors = future.result()
                except BrokenProcessPool:
                    errors = dict.fromkeys(batch.configs, "a worker process died")
                yield from errors.items()
            report(sum(done[:]))
    except BaseException:
        our_end.close()
        raise
    finally:
        pool.shutdown()


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers inherit this, so Ctrl-C during their imports prints no traceback from each."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
