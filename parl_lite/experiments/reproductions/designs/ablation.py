"""Each part of the staged reward, on and off."""

from typing import Any

from pydantic import Field

from parl_lite.experiments.plan import LAMBDAS, Plan
from parl_lite.experiments.presets import REWARDS
from parl_lite.experiments.reproductions.parameters import Parameters


class Ablation(Parameters):
    QUESTION = "Which parts of the staged reward are needed?"
    TIMES = "quick about 20 seconds, full about 2 minutes"
    SIZES = {
        "quick": {"seeds": 2, "steps": 20, "eval_tasks": 200},
        "full": {"seeds": 20, "steps": 300, "eval_tasks": 1500},
    }

    seed: int = Field(2000, description="the first seed")
    steps: int = Field(ge=5, description="updates in a run")  # its curves are compared in fifths
    world: str = Field("search", description="a world's name, or FILE.py:NAME")
    reward: str | None = Field(None, description="FILE.py:NAME, trained as one more arm")
    lambda_parallel: float | None = Field(None, gt=0, description="λ1 when on; the world's own if not given")
    lambda_finish: float | None = Field(None, gt=0, description="λ2 when on; likewise")
    anneal: float | None = Field(None, gt=0, description="its length when on; likewise")

    def arms(self) -> dict[str, Plan]:
        on = self.model_dump(include=set(LAMBDAS), exclude_none=True)
        staged = on | {"preset": "parl", "reward": "staged"}
        arms: dict[str, dict[str, Any]] = {
            "outcome-only": staged | {"preset": "outcome-only"},
            "instantiation-only": staged | {"preset": "instantiation-only"},
            "instantiation-annealed": staged | {"lambda_finish": 0},
            "finish-only": staged | {"lambda_parallel": 0, "anneal": 0},
            "finish-annealed": staged | {"lambda_parallel": 0},
            "constant": staged | {"preset": "constant"},
            "parl": staged,
            "open-parl": {"preset": "open-parl"},
            "phased": {"preset": "phased", "reward": "staged"},
        }
        if self.reward in REWARDS:
            raise ValueError(f"the {self.reward} reward is an arm already: give your own, as FILE.py:NAME")
        if self.reward is not None:
            arms["yours"] = {"reward": self.reward}
        plans = {name: self.plan(world=self.world, **settings) for name, settings in arms.items()}
        for key in LAMBDAS:
            if not plans["parl"].config[key]:
                raise ValueError(f"{key} is 0 in this world, so there is nothing to switch off: give a value")
        return plans
