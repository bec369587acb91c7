"""One kind of orchestrator, timed afterwards on tasks of each width."""

from typing import Annotated

from pydantic import Field

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.parameters import Parameters, Values


class Speedup(Parameters):
    QUESTION = "How much sooner than one agent does a swarm reach a given F1?"
    TIMES = "quick about 15 seconds, full about a minute"
    SIZES = {
        "quick": {"seeds": 2, "steps": 60, "eval_tasks": 100, "width": [4, 16]},
        "full": {"seeds": 20, "steps": 300, "eval_tasks": 500, "width": [2, 4, 8, 12, 16, 24, 32, 48, 64]},
    }

    eval_tasks: int = Field(le=10_000, description="held-out tasks of each width")
    width: Values[Annotated[int, Field(ge=1, le=256)]] = Field(description="numbers of items in a task")

    def arms(self) -> dict[str, Plan]:
        """Training reaches the greatest width, with a context that holds every report."""
        items = max(8, *self.width)
        return {"parl": self.plan(items=items, context=max(20, 2 * items))}
