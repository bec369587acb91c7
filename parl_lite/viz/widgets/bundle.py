"""A widget's modules as one script. A browser loads no module from file://, and anywidget takes only one."""

import json
import re
import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path

from parl_lite.support.files import cache_folder, sha256

FOLDER = Path(__file__).parent
IMPORT = re.compile(r'^import .* from "(.+)";\n', re.MULTILINE)
UPLOT = "uplot@1.6.32", "4b8a8191e425658e3ea8c8c1314b0fc679c861ee3a1af2b20c7b16ba50b5133d"


def archive(package: str, digest: str) -> Path:
    """An npm package, fetched on first use and checked against its SHA-256."""
    path = cache_folder() / "npm" / f"{package.replace('@', '-')}.tgz"
    if not path.exists() or sha256(path) != digest:
        path.parent.mkdir(parents=True, exist_ok=True)
        npm = shutil.which("npm")
        if (
            not npm
            or subprocess.run(
                [npm, "pack", "--silent", package], cwd=path.parent, capture_output=True
            ).returncode
        ):
            raise ValueError(f"cannot fetch {package}: that needs the network once, and npm, from Node.js")
    if sha256(path) != digest:
        raise ValueError(f"npm gave a {package} that differs from the one that the book was tested with")
    return path


def _of_uplot(name: str) -> str:
    with tarfile.open(archive(*UPLOT)) as packed:
        file = packed.extractfile(f"package/{name}")
        assert file is not None
        return file.read().decode()


@cache
def bundle(*entries: str) -> str:
    """Each module once, after those that it imports. They share one scope, so no two may define one name."""
    parts: dict[Path | str, str] = {}

    def add(path: Path) -> None:
        source = path.read_text("utf-8")
        for name in IMPORT.findall(source):
            if name == "uplot":
                parts[name] = f"/* {_of_uplot('LICENSE')} */\n{_of_uplot('dist/uPlot.iife.min.js')}"
            elif (other := (path.parent / name).resolve()) not in parts:
                add(other)
        source = re.sub(r"^export ", "", IMPORT.sub("", source), flags=re.MULTILINE)
        if path.name == "background.js":
            source = source.replace('WORKER = ""', f"WORKER = {json.dumps(bundle('playground/worker.js'))}")
        parts[path] = source

    for entry in entries:
        add((FOLDER / entry).resolve())
    return "\n".join(parts.values())


def style_sheet() -> str:
    return "\n".join((FOLDER / x).read_text("utf-8") for x in ("widgets.css", "playground/playground.css"))
