"""What a world and the trainer hand each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from torch import Tensor, nn

from parl_lite import checks
from parl_lite.metrics import critical_kernel, total_kernel
from parl_lite.rewards import known_quality

Tasks = dict[str, Tensor]
OWN_BONUSES = ("r_parallel", "r_finish")


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """B finished episodes, padded to D decisions, T stages and N subagents a stage.

    Only the orchestrator's decisions are here. What subagents return is at most an observation, so it
    cannot enter the loss.
    """

    observations: Any  #: what the policy saw, in any form that its own `score` reads
    actions: Any  #: what it chose, likewise
    log_probs: Tensor  #: (B, D), of each choice when it was made
    mask: Tensor  #: (B, D) booleans: the decisions to learn from
    main_steps: Tensor  #: (B, T), padded with 0
    sub_steps: Tensor  #: (B, T, N), padded with 0
    subagents: Tensor  #: (B,) subagents started
    finished: Tensor  #: (B,) subagents that finished
    performance: Tensor  #: (B,) r_perf, from 0 to 1
    success: Tensor  #: (B,) booleans: performance reached the world's threshold
    token_weights: Tensor | None = None  #: (B, D), a weight on each decision's term of the loss
    #: (B, D), the stage of each decision, from 0. Without it, each stage in turn has an equal share of the D.
    decision_stages: Tensor | None = None
    extras: Mapping[str, Tensor] = field(default_factory=dict)  #: whatever another reward may need
    r_parallel: Tensor | None = None  #: (B,), the world's own instantiation reward, in place of PARL's
    r_finish: Tensor | None = None  #: (B,), its own finish reward

    def __post_init__(self) -> None:
        ranks = {"log_probs": 2, "mask": 2, "main_steps": 2, "sub_steps": 3}
        ranks |= dict.fromkeys(("subagents", "finished", "performance", "success"), 1)
        ranks |= {name: 1 for name in OWN_BONUSES if getattr(self, name) is not None}
        for name, rank in ranks.items():
            value = getattr(self, name)
            if not isinstance(value, Tensor):
                raise ValueError(f"Episodes.{name} must be a tensor, not {type(value).__name__}")
            if value.ndim != rank or len(value) != len(self.log_probs):
                wanted = f"{rank} dimension(s), with a row for each episode"
                raise ValueError(f"Episodes.{name} must have {wanted}, not the shape {(*value.shape,)}")
        checks.same_shape(log_probs=self.log_probs, mask=self.mask)
        if self.token_weights is not None:
            checks.same_shape(token_weights=self.token_weights, mask=self.mask)
        if self.main_steps.shape != self.sub_steps.shape[:2]:
            raise ValueError("Episodes.main_steps and Episodes.sub_steps must have the same number of stages")

    @property
    def critical_steps(self) -> Tensor:
        return critical_kernel(self.main_steps, self.sub_steps)

    @property
    def total_steps(self) -> Tensor:
        return total_kernel(self.main_steps, self.sub_steps)

    def check(self) -> None:
        """Raise `ValueError` for values that no world should report."""
        for name in ("main_steps", "sub_steps", "subagents", "finished"):
            checks.non_negative(getattr(self, name), f"Episodes.{name}")
        checks.require(self.finished <= self.subagents, "more subagents finished than were started")
        checks.require((self.success == 0) | (self.success == 1), "Episodes.success must be true or false")
        performance = known_quality(self.performance, self.success)
        checks.require((performance >= 0) & (performance <= 1), "Episodes.performance must be from 0 to 1")
        live = checks.as_mask(self.mask)
        checks.require(self.log_probs.isfinite() | ~live, "Episodes.log_probs must be finite inside the mask")
        for name in OWN_BONUSES:
            if (bonus := getattr(self, name)) is not None:
                checks.require(bonus.isfinite(), f"Episodes.{name} must be finite")


def without_decisions(**outcomes: Any) -> Episodes:
    """Episodes to reward or to score, with nothing in them to learn from."""
    none = outcomes["performance"][:, None][:, :0]
    return Episodes(observations=None, actions=None, log_probs=none.float(), mask=none.bool(), **outcomes)


Reward = Callable[[Episodes, float], Tensor]


@runtime_checkable
class World(Protocol):
    """Tasks, a policy, and the rules by which one plays the other.

    The keyword arguments of a world's constructor are its settings. The trainer seeds the global generators
    of torch, NumPy and `random` before each update, so a world draws from them freely and keeps no state.
    """

    def draw_tasks(self, count: int, held_out: bool) -> Tasks:
        """Named CPU tensors with `count` rows. A world with a finite set of tasks keeps some held out."""

    def build_policy(self) -> nn.Module:
        """A new orchestrator, with a method `score(episodes) -> (log_probs, entropy)`, both (B, D)."""

    def rollout(self, policy: Any, tasks: Tasks) -> Episodes:
        """Play each task once, on the device that the tasks are on."""
