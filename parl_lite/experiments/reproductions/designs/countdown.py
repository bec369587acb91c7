"""Spawn and join against serial search, in contexts of several sizes, with two controls."""

from typing import Any

from pydantic import Field

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.parameters import Parameters
from parl_lite.worlds.countdown import MOST_CHILDREN


class Countdown(Parameters):
    QUESTION = "What does a policy gain by spawning copies of itself, and what does RL add?"
    TIMES = "quick about 25 seconds, full about 14 minutes"
    SIZES = {
        "quick": {"seeds": 1, "steps": 1, "eval_tasks": 20, "tasks": 2, "imitation": 2},
        "full": {"seeds": 5, "steps": 100, "eval_tasks": 1500, "tasks": 32, "imitation": 150},
    }

    eval_tasks: int = Field(le=10_000, description="held-out tasks")  # they are measured in one batch
    tasks: int = Field(description="problems in an update")
    imitation: int = Field(description="gradient steps of imitating a solver")
    context: int = Field(40, ge=31, le=1_000, description="lines in a thread; arms also halve and double it")

    def arms(self) -> dict[str, Plan]:
        half, double = {"context": self.context // 2}, {"context": 2 * self.context}
        alone = {"spawn": False}
        arms: dict[str, dict[str, Any]] = {
            "spawn": {},
            "serial": alone,
            "shuffled": {"reward": "shuffled"},
            "forced": {"forced": MOST_CHILDREN},
            "spawn-half": half,
            "serial-half": alone | half,
            "spawn-double": double,
            "serial-double": alone | double,
            "serial-long": alone | {"context": 8 * self.context, "serial_beam": MOST_CHILDREN},
        }
        shared = self.model_dump(include={"tasks", "imitation", "context"}) | {"train_serial": False}
        return {name: self.plan(world="countdown", **shared | x) for name, x in arms.items()}
