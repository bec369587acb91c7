"""The search world for Gymnasium. Importing this registers it as `parl_lite/Search-v0`."""

from parl_lite.support.errors import missing_extra

try:
    from gymnasium import register
except ModuleNotFoundError as error:
    raise missing_extra("the Gymnasium interface needs", error, "gym") from error

from parl_lite.gym.envs import SearchEnv, SearchVectorEnv

__all__ = ["SearchEnv", "SearchVectorEnv"]

register(
    "parl_lite/Search-v0",
    entry_point="parl_lite.gym:SearchEnv",
    vector_entry_point="parl_lite.gym:SearchVectorEnv",
)
