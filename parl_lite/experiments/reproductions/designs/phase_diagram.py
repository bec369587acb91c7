"""A grid over the two bonuses, and another over the budget and the cost of a wrong specialist."""

from itertools import product

from pydantic import Field

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.parameters import Parameters, Values


class PhaseDiagram(Parameters):
    QUESTION = "Where does training collapse, go spurious, or succeed?"
    TIMES = "quick about 20 seconds, full about 3 minutes"
    SIZES = {
        "quick": {"seeds": 1, "steps": 20, "eval_tasks": 200}
        | {
            "lambda_parallel": [0, 1],
            "lambda_finish": [0, 1],
            "budget": [9, 18],
            "wrong_accuracy": [0.1, 0.7],
        },
        "full": {"seeds": 5, "steps": 300, "eval_tasks": 1500}
        | {"lambda_parallel": [0, 0.1, 0.3, 1], "lambda_finish": [0, 0.1, 0.3, 1]}
        | {"budget": [6, 12, 18, 36], "wrong_accuracy": [0.1, 0.5, 0.7]},
    }

    eval_tasks: int = Field(ge=100, description="held-out tasks")  # enough to hold some of every family
    lambda_parallel: Values[float] = Field(description="values of λ1")
    lambda_finish: Values[float] = Field(description="values of λ2")
    budget: Values[float] = Field(description="budgets, with PARL's reward and with no bonus")
    wrong_accuracy: Values[float] = Field(description="a wrong specialist's accuracies, with no bonus")

    def arms(self) -> dict[str, Plan]:
        plans = [
            self.point(lambda_parallel=first, lambda_finish=second, preset=preset)
            for preset, first, second in product(
                ("constant", "parl"), self.lambda_parallel, self.lambda_finish
            )
        ]
        for budget in self.budget:
            plans.append(self.point(budget=budget))
            plans += [
                self.point(preset="outcome-only", budget=budget, wrong_accuracy=x)
                for x in self.wrong_accuracy
            ]
        return {self.name(plan): plan for plan in plans}  # the grids share some points

    def point(self, **settings: float | str) -> Plan:
        """With both bonuses at 0 every preset is the same, and is trained once."""
        no_bonus = settings.get("lambda_parallel") == 0 and settings.get("lambda_finish") == 0
        return self.plan(**settings | ({"preset": "outcome-only"} if no_bonus else {}))

    @staticmethod
    def name(plan: Plan) -> str:
        keys = ("lambda_parallel", "lambda_finish", "budget", "wrong_accuracy")
        return " ".join([plan.config["preset"], *(f"{key}={float(plan.config[key])}" for key in keys)])
