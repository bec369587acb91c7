"""The staged reward against six other papers' methods: tuned from scratch, and untuned after a warm start."""

from typing import Any

from pydantic import Field

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.race import Race

CONTROL = "outcome-only"


def settings(method: str, value: float) -> dict[str, Any]:
    """A method with its one setting at this value."""
    others: dict[str, dict[str, Any]] = {
        "parl": {"preset": "parl", "lambda_parallel": value, "lambda_finish": value},
        "paravt": {"preset": CONTROL, "budget_spread": value},
        "dler": {"preset": "dler", "learning_rate": value},
    }
    return others.get(method, {"preset": CONTROL, "reward": method, "bonus_scale": value})


class Rewards(Race):
    QUESTION = "How do other papers' rewards for parallel work compare?"
    TIMES = "quick about 25 seconds, full about 3 minutes"
    SIZES = {
        "quick": {"seeds": 1, "steps": 10, "eval_tasks": 200, "tries": 1, "tuning_seeds": 1, "imitation": 2},
        "full": {
            "seeds": 10, "steps": 300, "eval_tasks": 1500, "tries": 4, "tuning_seeds": 3, "imitation": 10,
        },
    }  # fmt: skip
    # The first of each is the source's own value, or the book's default where the source has none for us.
    VALUES = {
        "parl": (1, 0.3, 0.1, 3),
        "parallel-search": (1, 0.3, 3, 10),
        "thread-weaver": (1, 10, 3, 30),
        "parallel-r1": (1, 10, 100, 1000),
        "hyper-eyes": (1, 10, 3, 30),
        "paravt": (2, 4, 3, 1.5),
        "dler": (0.01, 0.03, 0.003, 0.1),
    }

    imitation: int = Field(ge=1, description="batches of copying the expert in a warm start")

    def arms(self) -> dict[str, Plan]:
        cold = {CONTROL: self.plan(preset=CONTROL)}
        for method, candidates in self.candidates().items():
            cold |= {name: self.plan(**settings(method, value)) for name, value in candidates.items()}
        return cold | self.warm_arms()

    def warm_arms(self) -> dict[str, Plan]:
        arms: dict[str, dict[str, Any]] = {CONTROL: {"preset": CONTROL}}
        arms |= {method: settings(method, values[0]) for method, values in self.VALUES.items()}
        arms["thread-weaver, divided"] = arms["thread-weaver"] | {"normalize": True}
        return {f"warm {name}": self.plan(imitation=self.imitation, **x) for name, x in arms.items()}
