"""How long a class of 30 takes to grade on the first assignment, from a zip. Some of it goes wrong."""

import copy
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import nbformat
from loky import cpu_count

from parl_lite.course.assignment import kind
from parl_lite.course.editions import Edition, find_sources

# A last cell for each student.
CLASS = [
    *[""] * 20,
    *["def episode_steps(main, sub): return sum(main)"] * 6,
    "def episode_steps(main, sub):\n    while True: pass",
    "while True: print('waiting')",
    "import os; os.abort()",
    "kept = []\nwhile True: kept.append(torch.ones(10**7))",
]


def solved(edition: Edition, last_cell: str) -> str:
    notebook = copy.deepcopy(edition.notebook)
    for cell, code in zip((x for x in notebook.cells if kind(x) == "answer"), edition.solution, strict=True):
        cell.source = code
    notebook.cells.append(nbformat.v4.new_code_cell(last_cell))
    return nbformat.writes(notebook)


if __name__ == "__main__":
    edition = find_sources(None)["critical-steps"].edition
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(Path(folder, "class.zip"), "w") as archive:
            for number, last_cell in enumerate(CLASS):
                archive.writestr(f"student{number}_{number}_900_work.ipynb", solved(edition, last_cell))
        start = time.perf_counter()
        command = [sys.executable, "-m", "parl_lite", "course", "grade", "class.zip", "--out", "grades"]
        subprocess.run(command, cwd=folder, check=True)
        print(f"{len(CLASS)} notebooks in {time.perf_counter() - start:.0f} seconds on {cpu_count()} cores")
