from .episodes import Episodes as Episodes
from .episodes import World as World
from .episodes import WorldOptions as WorldOptions
from .experiments.run import Run as Run
from .experiments.run import load as load
from .experiments.run import train as train
from .experiments.swarms import SwarmRun as SwarmRun
from .experiments.swarms import swarm as swarm
from .experiments.sweeps import Sweep as Sweep
from .experiments.sweeps import sweep as sweep
from .loss import group_advantages as group_advantages
from .loss import token_clip_loss as token_clip_loss
from .metrics import critical_steps as critical_steps
from .metrics import parallelism as parallelism
from .metrics import total_steps as total_steps
from .open_parl import CriticalStepsMetric as CriticalStepsMetric
from .open_parl import PARLReward as PARLReward
from .rewards import ConvexReward as ConvexReward
from .rewards import StagedReward as StagedReward
from .rewards import finish_reward as finish_reward
from .rewards import instantiation_reward as instantiation_reward
from .schedules import Constant as Constant
from .schedules import Cosine as Cosine
from .schedules import Linear as Linear
from .schedules import Phases as Phases
from .schedules import PiecewiseLinear as PiecewiseLinear

__version__: str
