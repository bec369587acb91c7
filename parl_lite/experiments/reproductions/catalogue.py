"""The reproductions by name. Parameters are checked here, for the command and for plain papermill alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parl_lite.experiments.given import from_text
from parl_lite.experiments.reproductions.designs.ablation import Ablation
from parl_lite.experiments.reproductions.designs.columns import Columns
from parl_lite.experiments.reproductions.designs.context import Context
from parl_lite.experiments.reproductions.designs.countdown import Countdown
from parl_lite.experiments.reproductions.designs.freezing import Freezing
from parl_lite.experiments.reproductions.designs.phase_diagram import PhaseDiagram
from parl_lite.experiments.reproductions.designs.rewards import Rewards
from parl_lite.experiments.reproductions.designs.rivals import Rivals
from parl_lite.experiments.reproductions.designs.scale import Scale
from parl_lite.experiments.reproductions.designs.speedup import Speedup
from parl_lite.experiments.reproductions.parameters import Parameters
from parl_lite.experiments.settings import validate
from parl_lite.support.errors import unknown
from parl_lite.support.files import notebooks

TEXT = ("out", "scheduler", "world", "reward")  # never read as a number, whatever they look like

CATALOGUE: dict[str, type[Parameters]] = {
    "ablation": Ablation,
    "phase-diagram": PhaseDiagram,
    "rivals": Rivals,
    "speedup": Speedup,
    "context": Context,
    "freezing": Freezing,
    "scale": Scale,
    "columns": Columns,
    "countdown": Countdown,
    "rewards": Rewards,
}


def find(name: str) -> type[Parameters]:
    if name not in CATALOGUE:
        raise unknown("reproduction", name, CATALOGUE)
    return CATALOGUE[name]


def check(name: str, given: Mapping[str, Any]) -> Parameters:
    """None means not given. Text is read as `--set` reads it, since papermill leaves `false` as text."""
    model, values = find(name), {}
    for key, value in given.items():
        if key not in model.model_fields:
            raise unknown(f"parameter of {name}", key, model.model_fields)
        values[key] = from_text(value) if isinstance(value, str) and key not in TEXT else value
    values = {key: value for key, value in values.items() if value is not None}
    return validate(model, model.SIZES.get(str(values.get("size")), model.SIZES["full"]) | values)


def notebook(name: str) -> Path:
    return notebooks("reproductions") / f"{name}.ipynb"
