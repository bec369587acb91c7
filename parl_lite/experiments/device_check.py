"""Does another device compute what the CPU does?"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.utils import parameters_to_vector

from parl_lite.evaluation import evaluate
from parl_lite.experiments import loops
from parl_lite.experiments.plan import make_plan
from parl_lite.experiments.run import train
from parl_lite.experiments.updates import threads
from parl_lite.fast.cohort import Cohort
from parl_lite.trainer import Trainer


class Comparison(NamedTuple):
    what: str
    difference: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.allowed


def compare_with_cpu(device: torch.device) -> Iterator[Comparison]:
    """Both devices get the same weights, tasks and noise, so only rounding may separate them."""
    plan = make_plan({"device": "cpu", "epochs": 1})
    here, there = plan.trainer(), replace(plan, device=device).trainer()
    with threads(1):
        ours, theirs = (
            evaluate(t.world, partial(t.world.rollout, t.policy), 1_500, t.device) for t in (here, there)
        )
        yield Comparison("F1 of the untrained policy", abs(ours["f1"] - theirs["f1"]), 1e-3)
        yield Comparison("its critical steps", abs(ours["critical_steps"] - theirs["critical_steps"]), 2e-2)

        expected, gradient = _first_gradient(here), _first_gradient(there)
        yield Comparison(
            "first gradient, relative", float((gradient - expected).norm() / expected.norm()), 1e-2
        )

        resumed = replace(plan, device=device).trainer()
        resumed.load_state_dict(copy.deepcopy(there.state_dict()))
        for _ in range(10):
            there.update()
            resumed.update()
        unbroken, again = (parameters_to_vector(t.policy.parameters()).detach() for t in (there, resumed))
        yield Comparison("weights, resumed against unbroken", float((unbroken - again).abs().max()), 0.0)

        if device.type in loops.MOST_RUNS:
            yield Comparison("a cohort's weights, against the plain loop's", _cohort_gap(device), 0.05)

    # Rounding sends two whole runs down different paths, so these agree only as two seeds do.
    on_cpu, on_device = (train(device=name).eval["f1"] for name in ("cpu", device.type))
    yield Comparison("F1 after a default run", abs(on_cpu - on_device), 0.06)


def _cohort_gap(device: torch.device) -> float:
    """After a few updates, relative to how far they have moved. With CUDA, these replay its graphs."""
    other, together, alone = (make_plan({"device": device.type, "seed": x}).trainer() for x in (1, 0, 0))
    cohort, start = Cohort([[other, together]]), parameters_to_vector(alone.trainable).detach()
    for _ in range(5):
        cohort.update()
        alone.update()
    cohort.hand_back()
    ours, expected = (parameters_to_vector(x.trainable).detach() for x in (together, alone))
    return float((ours - expected).norm() / (expected - start).norm())


def _first_gradient(trainer: Trainer) -> torch.Tensor:
    trainer.update()
    return parameters_to_vector([p.grad for p in trainer.trainable if p.grad is not None]).cpu()
