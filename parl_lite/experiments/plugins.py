"""Finding a world or a reward by name: a built-in one, or `file.py:name`."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from parl_lite.experiments.usercode import run_file
from parl_lite.seeding import seeded
from parl_lite.support.errors import missing_extra, unknown

WORLDS = {
    "search": "SearchWorld",
    "reading": "ReadingWorld",
    "apprentices": "ApprenticesWorld",
    "crowd": "CrowdWorld",
    "columns": "ColumnsWorld",
    "countdown": "CountdownWorld",
    "language": "LanguageWorld",
}


class Found(NamedTuple):
    value: Any
    name: str  # as the run records it
    file: Path | None = None
    imports: Mapping[str, str] = {}  # as in a `UserFile`


def names_a_file(spec: Any) -> bool:
    return isinstance(spec, str) and (":" in spec or spec.endswith(".py"))


def find_world(spec: Any) -> Found:
    if not isinstance(spec, str) or names_a_file(spec):
        return find_own(spec)
    if spec not in WORLDS:
        raise unknown("world", spec, WORLDS)
    try:
        module = spec if spec in ("apprentices", "crowd") else f"{spec}.world"
        return Found(getattr(import_module(f"parl_lite.worlds.{module}"), WORLDS[spec]), spec)
    except ModuleNotFoundError as error:
        raise missing_extra(
            f"the {spec} world needs", error, "llm" if spec == "language" else "models"
        ) from error


def worlds_with_setting(name: str) -> list[str]:
    """Read from the settings alone, which need no extra."""
    places = {world: world for world in WORLDS} | {"search": "search.settings"}
    modules = {world: import_module(f"parl_lite.worlds.{place}") for world, place in places.items()}
    return [w for w, module in modules.items() if hasattr(getattr(module, f"{w.title()}Settings"), name)]


def find_own(spec: Any) -> Found:
    """`file.py:name`, or the object itself."""
    if not isinstance(spec, str):
        return Found(spec, getattr(spec, "__name__", type(spec).__name__))
    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"write {spec!r} as FILE.py:NAME, with the name of a class or function in that file")
    path = Path(file).expanduser().resolve()
    with seeded(0, 0):  # whatever the file draws as it loads is the same in every process
        module, imports = run_file(path)
    if not hasattr(module, name):
        own = [n for n, value in vars(module).items() if inspect.getmodule(value) is module]
        raise unknown(f"name in {path.name}", name, own)
    return Found(getattr(module, name), f"{path}:{name}", path, imports)
