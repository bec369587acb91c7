"""Settings as people write them: a TOML file, KEY=VALUE, and KEY=A,B,C."""

import json
from pathlib import Path
from typing import Any

from parl_lite.experiments.plugins import names_a_file
from parl_lite.support.files import read_toml


def from_file(path: Path) -> dict[str, Any]:
    """A path inside the file counts from the file's own folder."""
    settings = read_toml(path)
    for key, value in settings.items():
        if isinstance(value, str) and (key == "data" or (key in ("world", "reward") and names_a_file(value))):
            settings[key] = str(path.parent / Path(value).expanduser())
    return settings


def from_pairs(pairs: list[str]) -> dict[str, Any]:
    return {key: from_text(text) for key, text in (_split(pair, "--set", "KEY=VALUE") for pair in pairs)}


def from_grid(pairs: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for key, text in (_split(pair, "--grid", "KEY=A,B,C") for pair in pairs):
        if key in grid:
            raise ValueError(f"--grid names {key} twice: give its values once, as {key}=A,B,C")
        grid[key] = [from_text(part.strip()) for part in text.split(",")]
    return grid


def _split(pair: str, option: str, form: str) -> tuple[str, str]:
    key, _, text = (part.strip() for part in pair.partition("="))
    if not key or not text:
        raise ValueError(f"{option} takes {form}, not {pair!r}")
    return key, text


def from_text(text: str) -> Any:
    """`false`, `1e-3` and `[0, 1]` are a boolean, a number and a list. What is none of those is text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except json.JSONDecodeError:
        return text
    except RecursionError:
        raise ValueError(f"the value {text[:20]}... is nested too deeply") from None
