"""What a run costs in the multihop world, beside its prototype and beside its own matrix products."""

import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from benchmarks.commands import PARL_LITE, measure
from benchmarks.measuring import FIRST_SEED, Row, Size, seconds, trainers
from benchmarks.throughput import CHUNK

PART, PRODUCTS = "multihop", "multihop's updates"
DEFAULT, ALIKE, PROTOTYPE = "a default run", "with the prototype's settings", "the prototype"
UPDATES, LIMIT = "all that they do", "the limit: matrix products"
ITS_SETTINGS = {"steps": 250, "epochs": 1, "learning_rate": 3e-4, "lambda_parallel": 1, "subagent_cap": 8}


def train(seed: int, settings: dict[str, Any]) -> list[str]:
    pairs = (f"--set={key}={value}" for key, value in settings.items())
    return [*PARL_LITE, "train", "--world=multihop", f"--seed={seed}", "--device=cpu", "--out=out", *pairs]


def whole_runs(size: Size, prototype: Path | None) -> Iterator[Row]:
    """PARL's reward. The prototype runs at the same time as ours, on another core."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        seeds = range(FIRST_SEED, FIRST_SEED + size.repeats)
        commands = {DEFAULT: [train(seed, _shortened(size)) for seed in seeds]}
        if prototype:
            script, model = [sys.executable, str(prototype.resolve())], f"{folder}/model.pt"
            measure([*script, "pretrain", "0", model])
            commands[ALIKE] = [train(seed, ITS_SETTINGS) for seed in seeds]
            commands[PROTOTYPE] = [[*script, "rl", model, str(seed), "1", "1", "0.5"] for seed in seeds]
        jobs = [(name, each[i]) for i in range(size.repeats) for name, each in reversed(commands.items())]
        costs = list(pool.map(measure, [command for _, command in jobs]))
    for name in commands:
        own = [cost for (job, _), cost in zip(jobs, costs, strict=True) if job == name]
        yield Row(PART, name, "CPU s", [x.cpu_seconds for x in own])
        yield Row(PART, name, "MB", [x.megabytes for x in own])


def updates_and_limit(size: Size, seed: int) -> tuple[float, float]:
    """The seconds of a run's updates, and of its linear layers' products for the tokens that it computed."""
    (trainer,) = trainers(1, seed, world="multihop", **_shortened(size))
    world: Any = trainer.world
    tokens = 0

    def count(model: Any, inputs: Any, table: torch.Tensor) -> None:
        nonlocal tokens
        tokens += len(table) * (3 if table.requires_grad else 1)  # a backward pass is two more products

    for model in (trainer.policy, world.subagent):
        model.register_forward_hook(count)
    start = time.process_time()
    for _ in range(trainer.steps):
        trainer.update()
    taken = time.process_time() - start

    weights = [x.weight.data for x in trainer.policy.modules() if isinstance(x, torch.nn.Linear)]
    pairs = [(torch.randn(CHUNK, x.shape[1]), x.T) for x in weights]
    each = min(seconds(lambda: [a @ b for a, b in pairs], 5) for _ in range(5)) / 5 / CHUNK
    return taken, tokens * each


def _shortened(size: Size) -> dict[str, int]:
    return {} if size.updates == Size().updates else {"steps": size.updates, "eval_tasks": 20}


def rows(size: Size, prototype: Path | None) -> Iterator[Row]:
    yield from whole_runs(size, prototype)
    taken, least = zip(*(updates_and_limit(size, FIRST_SEED + x) for x in range(size.repeats)), strict=True)
    yield Row(PRODUCTS, UPDATES, "CPU s", taken)
    yield Row(PRODUCTS, LIMIT, "CPU s", least)
