"""The settings that every world shares, and the checks that every setting goes through."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from parl_lite.rewards import DEFAULT_CAP

MOST_EPISODES = 65_536  # in one update

# Settings that older folders lack, at the values that those were made with. A user's world may have its own
# setting of such a name, which then wins.
NEWER = {
    "lambda_critical": 0.0,
    "fade_critical": True,
    "clip_narrowing": 0.0,
    "entropy_anneal": 0.0,
    "bonus_scale": 1.0,
    "advantages": "group",
    "imitation": 0,
    "budget_spread": 1.0,
}

Model = TypeVar("Model", bound=BaseModel)


class Checked(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        protected_namespaces=(),
    )


class Settings(Checked):
    """The book's page on settings says what each one means."""

    preset: str = "parl"
    seed: int = Field(0, ge=0, lt=2**63)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    threads: int = Field(1, ge=1, le=1_024)

    steps: int = Field(300, ge=1, le=1_000_000)
    tasks: int = Field(16, ge=1)
    group_size: int = Field(8, ge=2)
    eval_tasks: int = Field(1_500, ge=1, le=1_000_000)

    lambda_parallel: float = Field(1.0, ge=0, le=1_000)
    lambda_finish: float = Field(1.0, ge=0, le=1_000)
    anneal: float = Field(0.3, ge=0, le=1)
    schedule: Literal["linear", "cosine", "phases"] = "linear"
    subagent_cap: int = Field(DEFAULT_CAP, ge=1)
    lambda_critical: float = Field(0.0, ge=0, le=1_000)
    fade_critical: bool = True
    bonus_scale: float = Field(1.0, ge=0, le=1_000)

    learning_rate: float = Field(0.01, gt=0, le=10)
    epochs: int = Field(2, ge=1, le=100)
    clip: Literal["k2.5", "ppo"] = "k2.5"
    alpha: float = Field(0.8, gt=0, le=1)
    beta: float = Field(1.25, ge=1)
    clip_narrowing: float = Field(0.0, ge=0, lt=1)
    tau: float = Field(0.0, ge=0, le=1_000)
    advantages: Literal["group", "dler"] = "group"
    normalize: bool = False
    entropy: float = Field(0.0, ge=0, le=1_000)
    entropy_anneal: float = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _batch_fits(self) -> Self:
        if self.tasks * self.group_size > MOST_EPISODES:
            raise ValueError(f"tasks × group_size is past the limit of {MOST_EPISODES:,} episodes an update")
        return self

    @model_validator(mode="after")
    def _divides_once(self) -> Self:
        if self.normalize and self.advantages == "dler":
            raise ValueError("advantages=dler divides by the batch's deviation, so normalize must be false")
        return self


def validate(model: type[Model], given: Mapping[str, Any]) -> Model:
    """Check those of the given settings that belong to `model`."""
    values = {name: value for name, value in given.items() if name in model.model_fields}
    for name, value in values.items():
        if isinstance(value, bool) and model.model_fields[name].annotation in (int, float):
            raise ValueError(f"{name}={value}: should be a number")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ValueError("; ".join(map(_describe, error.errors()))) from None


def _describe(problem: Any) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return f"the setting {problem['loc'][0]} needs a value"
    message = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return f"{problem['loc'][0]}={problem['input']}: {message}"
