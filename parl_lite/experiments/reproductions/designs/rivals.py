"""The staged reward and five other ways out of collapse, each with one setting to tune."""

from typing import Any

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.race import Race

CONTROL = "outcome-only"


class Rivals(Race):
    QUESTION = "Do simpler ways out of collapse do as well?"
    TIMES = "quick about 25 seconds, full about 3 minutes"
    SIZES = {
        "quick": {"seeds": 1, "steps": 10, "eval_tasks": 200, "tries": 2, "tuning_seeds": 1},
        "full": {"seeds": 12, "steps": 300, "eval_tasks": 1500, "tries": 4, "tuning_seeds": 3},
    }
    VALUES = {
        "parl": (1, 0.3, 0.1, 3),
        "entropy": (0.05, 0.1, 0.025, 0.2),
        "bigger-group": (16, 32, 24, 64),
        "longer": (2, 3, 1.5, 4),
        "imitation": (10, 30, 3, 100),
        "step-penalty": (0.1, 0.3, 0.03, 1),
    }

    def arms(self) -> dict[str, Plan]:
        plans = {CONTROL: self.plan(preset=CONTROL)}
        anneal = self.plan().settings.anneal  # what fades, fades as PARL's bonuses do
        for method, candidates in self.candidates().items():
            for name, x in candidates.items():
                settings: dict[str, dict[str, Any]] = {
                    "parl": {"preset": "parl", "lambda_parallel": x, "lambda_finish": x},
                    "entropy": {"entropy": x, "entropy_anneal": anneal},
                    "bigger-group": {"group_size": x},
                    "longer": {"steps": round(x * self.steps)},
                    "imitation": {"imitation": x},
                    "step-penalty": {
                        "preset": "parl",
                        "lambda_parallel": 0,
                        "lambda_finish": 0,
                        "lambda_critical": x,
                    },
                }
                plans[name] = self.plan(**{"preset": CONTROL} | settings[method])
        return plans
