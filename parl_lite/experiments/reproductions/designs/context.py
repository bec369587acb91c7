"""A swarm for each size of context, to set against one agent that forgets."""

from typing import Annotated

from pydantic import Field

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.reproductions.parameters import Parameters, Values


class Context(Parameters):
    QUESTION = "Is it better to shard a context than to truncate or discard it?"
    TIMES = "quick about 15 seconds, full about 80 seconds"
    SIZES = {
        "quick": {"seeds": 1, "steps": 40, "eval_tasks": 100, "context": [10, 20], "notes": [0, 0.5]},
        "full": {"seeds": 20, "steps": 300, "eval_tasks": 500, "context": [10, 20, 40], "notes": [0, 0.5, 1]},
    }

    eval_tasks: int = Field(le=10_000, description="held-out tasks")
    context: Values[int] = Field(description="sizes of context")
    notes: Values[Annotated[float, Field(ge=0, le=1)]] = Field(
        description="chances that one agent keeps an answer that leaves its context"
    )

    def arms(self) -> dict[str, Plan]:
        return {f"context {size}": self.plan(context=size) for size in self.context}
