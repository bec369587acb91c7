"""Two rivals of the staged reward, which can fade as its bonuses do. Neither is part of PARL."""

from dataclasses import dataclass

from torch import Tensor

from parl_lite.episodes import Episodes, Reward
from parl_lite.experiments.settings import Settings
from parl_lite.schedules import Constant, Linear
from parl_lite.trainer import Trainer


def penalised(reward: Reward, settings: Settings) -> Reward:
    """The reward, less `lambda_critical` for each critical step."""
    schedule = Linear(settings.anneal) if settings.anneal and settings.fade_critical else Constant()

    def less_the_penalty(episodes: Episodes, progress: float) -> Tensor:
        weight = settings.lambda_critical * float(schedule(progress))  # Apple's GPUs have no float64
        return reward(episodes, progress) - weight * episodes.critical_steps

    return less_the_penalty


@dataclass(kw_only=True)
class FadingEntropy(Trainer):
    """The same loop, with the entropy bonus turned down as it goes."""

    over: float  # the share of training in which it reaches 0

    @property
    def entropy_now(self) -> float:
        return self.entropy * float(Linear(self.over)(self.progress))
