"""Run every chapter once with nbmake, which is its test, and build the book from those outputs."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_cache import get_cache

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "_build"


def run(*command: str | Path) -> None:
    # With this Python first on the PATH, the notebooks' kernel is this environment's.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if code := subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}).returncode:
        sys.exit(code)


def execute_chapters() -> None:
    """On copies, because the committed notebooks hold no outputs."""
    cache = get_cache(BUILD / ".jupyter_cache")
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(shutil.copy(chapter, folder)) for chapter in sorted(ROOT.glob("notebooks/*.ipynb"))]
        run(sys.executable, "-m", "pytest", "--nbmake", "--overwrite", "--durations=0", *copies)
        for copy in copies:
            notebook = nbformat.read(copy, as_version=4)
            for cell in notebook.cells:
                cell.metadata.pop("execution", None)  # with these times the cache would not know it again
            nbformat.write(notebook, copy)
            cache.cache_notebook_file(str(copy), check_validity=False)


if __name__ == "__main__":
    shutil.rmtree(BUILD, ignore_errors=True)  # the cache cannot tell when the package has changed
    execute_chapters()
    run(Path(sys.executable).with_name("jupyter-book"), "build", ".", "-W", "-n", "--keep-going")
