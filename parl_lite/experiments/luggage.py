"""The user's own files, packed for a machine that shares no disk with this one."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl_lite.experiments.plan import Plan
from parl_lite.experiments.usercode import run_file
from parl_lite.support.files import write_atomically

LIMIT_MB = 100
CODE = ("world", "reward")  # settings written FILE.py:NAME


@dataclass
class Luggage:
    files: dict[str, bytes] = field(default_factory=dict)  # by their paths inside the luggage
    homes: dict[str, str] = field(default_factory=dict)  # each of its top folders, and where that came from
    places: dict[str, str] = field(default_factory=dict)  # a setting's value at home, and inside

    def unpack(self, root: Path, config: dict[str, Any]) -> dict[str, Any]:
        """Write the files under `root`, and return the settings with those in place of the originals."""
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(root / name, content)
        moved = {key for key, x in config.items() if isinstance(x, str) and x in self.places}
        return config | {key: str(root / self.places[config[key]]) for key in moved}

    def as_at_home(self, root: Path, message: str) -> str:
        """A message about the unpacked files, made to point at the originals."""
        for folder, home in self.homes.items():
            message = message.replace(str(root / folder), home)
        return message


def pack(plans: Iterable[Plan]) -> Luggage:
    """The files that the settings name, and the modules that such code has imported from beside itself."""
    luggage, folders, paths = Luggage(), dict[Path, str](), dict[str, Path]()
    for key, value in {
        (key, plan.config[key]) for plan in plans for key in plan.sha256 if key in plan.config
    }:
        path = Path(value.rpartition(":")[0] if key in CODE else value)
        folder = folders.setdefault(path.parent, f"from-{len(folders):06}")
        luggage.homes[folder] = str(path.parent)
        luggage.places[value] = f"{folder}/{path.name}{value.removeprefix(str(path))}"
        code = (
            [*_modules_in(path.parent), *map(path.parent.joinpath, run_file(path).imports)]
            if key in CODE
            else []
        )
        for file in [path, *code]:
            paths[f"{folder}/{file.relative_to(path.parent).as_posix()}"] = file
    if sum(path.stat().st_size for path in paths.values()) > LIMIT_MB * 10**6:
        raise ValueError(f"the files for the workers are larger than the limit of {LIMIT_MB} MB in all")
    luggage.files = {name: path.read_bytes() for name, path in paths.items()}
    return luggage


def _modules_in(folder: Path) -> Iterator[Path]:
    """Matched by name too, which leaves out the libraries of an environment that is in the same folder."""
    for name, module in list(sys.modules.items()):
        stem, file = folder.joinpath(*name.split(".")), getattr(module, "__dict__", {}).get("__file__")
        own = name.partition(".")[0] != "parl_lite"
        if own and file and Path(file) in (stem.with_suffix(".py"), stem / "__init__.py"):
            yield Path(file)
