from pathlib import Path

import jupytext
import pytest

from tools.chapters import chapters, reproductions
from tools.install_cells import address_line

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
FILES = [
    path
    for pattern in ("*.py", "*.ipynb", "reproductions/*.*", "slides/*.*")
    for path in NOTEBOOKS.glob(pattern)
]
NAMES = sorted({path.relative_to(NOTEBOOKS).with_suffix("").as_posix() for path in FILES if path.is_file()})


def content(notebook):
    return [(cell.cell_type, cell.source, dict(cell.metadata)) for cell in notebook.cells]


@pytest.mark.parametrize("name", NAMES)
def test_a_pair_has_not_drifted_and_holds_no_outputs(name):
    script, notebook = (jupytext.read(NOTEBOOKS / f"{name}{suffix}") for suffix in (".py", ".ipynb"))
    for cell in script.cells + notebook.cells:
        cell.metadata.pop("lines_to_next_cell", None)
    assert content(script) == content(notebook), f"run: jupytext --sync notebooks/{name}.py"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert notebook.metadata.kernelspec.display_name == "Python 3 (ipykernel)"


@pytest.mark.parametrize("path", chapters() + reproductions(), ids=lambda path: path.stem)
def test_the_install_cell_has_the_books_address(path):
    assert address_line() in jupytext.read(path).cells[1].source, "run: python -m tools.install_cells"
