"""Show that the book's checks can fail: plant each bug in a copy of the package, and run the chapters."""

import argparse
import re
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tools.chapters import ROOT, chapters, execute


class Bug(NamedTuple):
    file: str
    right: str
    wrong: str
    taught_in: str  # the chapter to try first


BUGS = {
    "sum for max in critical steps": Bug("metrics.py", "sub.max(-1).values", "sub.sum(-1)", "critical_steps"),
    "λ never anneals": Bug(
        "rewards.py", "float(schedule(progress)) for", "float(schedule(0.0)) for", "annealing"
    ),
    "no group mean": Bug(
        "loss.py", "= shifted - shifted.mean(-1, keepdim=True)", "= rewards", "groups_and_clip"
    ),
    "finish reward always 1": Bug(
        "rewards.py",
        "finished / torch.where(assigned > 0, assigned, 1)",
        "torch.ones_like(finished).float()",
        "finish_reward",
    ),
    "advantage's sign flipped": Bug(
        "trainer.py", "(self.advantages(returns)", "(-self.advantages(returns)", "groups_and_clip"
    ),
}


def plant(bug: Bug, folder: Path) -> None:
    """Make `folder/parl_lite`, with the bug in it."""
    shutil.copytree(ROOT / "parl_lite", folder / "parl_lite", ignore=shutil.ignore_patterns("__pycache__"))
    path = folder / "parl_lite" / bug.file
    code = path.read_text("utf-8")
    if code.count(bug.right) != 1:
        raise ValueError(f"{bug.file} no longer has {bug.right!r} exactly once")
    path.write_text(code.replace(bug.right, bug.wrong), "utf-8")


@cache
def passes_without_a_bug(chapter: Path) -> bool:
    return execute(chapter)[1] is None


def catches(chapter: Path, package: Path) -> bool:
    """Only a failed assert counts, and only in a chapter that otherwise passes."""
    failure = execute(chapter, package)[1]
    return bool(failure and re.search(r"\bAssertionError\b", failure) and passes_without_a_bug(chapter))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="go on after the first chapter that catches a bug")
    everywhere, missed = parser.parse_args().all, 0
    for name, bug in BUGS.items():
        caught: list[str] = []
        with tempfile.TemporaryDirectory() as folder:
            plant(bug, Path(folder))
            for chapter in sorted(chapters(), key=lambda chapter: chapter.stem != bug.taught_in):
                if (everywhere or not caught) and catches(chapter, Path(folder)):
                    caught.append(chapter.stem)
        print(f"{name}: {'caught by ' + ', '.join(caught) if caught else 'NOT CAUGHT'}", flush=True)
        missed += not caught
    sys.exit(1 if missed else 0)
