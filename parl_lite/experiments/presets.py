"""Named arms of the experiment, and the reward that a run's settings describe."""

from dataclasses import dataclass, field
from typing import Any

from parl_lite.experiments.settings import Settings
from parl_lite.rewards import ConvexReward, StagedReward
from parl_lite.schedules import Constant, Cosine, Linear, Phases, Schedule

# Aegir's three phases: λ1 and λ2 in each, and the progress at which they change.
AEGIR_PARALLEL, AEGIR_FINISH = (0.3, 0.1, 0.05), (0.1, 0.3, 0.05)
AEGIR_BOUNDARIES = (0.3, 0.7)


@dataclass(frozen=True)
class Preset:
    #: Held at 0 whatever else is set, so that one sweep can give all its arms another pair of λ values.
    off: tuple[str, ...] = ()
    #: Defaults, which any setting overrides.
    brings: dict[str, Any] = field(default_factory=dict)

    @property
    def changes_the_learner(self) -> bool:
        return "advantages" in self.brings


LAMBDAS = ("lambda_parallel", "lambda_finish", "anneal")
PRESETS = {
    "outcome-only": Preset(off=LAMBDAS),
    "instantiation-only": Preset(off=("lambda_finish", "anneal")),
    "constant": Preset(off=("anneal",)),
    "parl": Preset(),
    "open-parl": Preset(brings={"reward": "convex", "lambda_parallel": 0.1, "anneal": 1.0}),
    "phased": Preset(
        brings={
            "schedule": "phases",
            "lambda_parallel": AEGIR_PARALLEL[0],
            "lambda_finish": AEGIR_FINISH[0],
            "anneal": 1.0,
        }
    ),
    "dler": Preset(off=LAMBDAS, brings={"advantages": "dler", "clip": "ppo", "alpha": 0.8, "beta": 1.28}),
}


def staged(settings: Settings) -> StagedReward:
    schedules = _schedule(settings, AEGIR_PARALLEL), _schedule(settings, AEGIR_FINISH)
    return StagedReward(settings.lambda_parallel, settings.lambda_finish, schedules, settings.subagent_cap)


def convex(settings: Settings) -> ConvexReward:
    return ConvexReward(settings.lambda_parallel, _schedule(settings, AEGIR_PARALLEL), settings.subagent_cap)


REWARDS = {"staged": staged, "convex": convex}


def _schedule(settings: Settings, phases: tuple[float, ...]) -> Schedule:
    if settings.anneal == 0:
        return Constant()
    if settings.schedule == "phases":
        levels = [level / phases[0] for level in phases]
        return Phases(levels, [settings.anneal * boundary for boundary in AEGIR_BOUNDARIES])
    return Linear(settings.anneal) if settings.schedule == "linear" else Cosine(settings.anneal)
