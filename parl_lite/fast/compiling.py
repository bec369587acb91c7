"""The world's rules under `torch.compile`.

Only the rules are compiled. They count and compare and never round, so compiling changes no result.
"""

import os
import shutil
import sys
from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from parl_lite.episodes import Tasks
from parl_lite.fast.playing import rules
from parl_lite.worlds.rollout import Work
from parl_lite.worlds.search.settings import SearchSettings
from parl_lite.worlds.search.stage import Action, State, View

WORTH_IT = 15_000_000  # episodes of one world for one process; with fewer, compiling costs more than it saves
OPTIONS: dict[str, Any] = {
    "cpp.simdlen": 1,  # its vector code for this mix of booleans and look-ups is slower than no compiling
    "compile_threads": 1,  # the other cores have cohorts of their own
}


def missing_compiler() -> str | None:
    """The name that PyTorch will look for, if no such program is there."""
    name = os.environ.get("CXX", {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++"))
    return None if shutil.which(name) else name


class CompiledRules:
    """`playing.rules`, which it falls back to if compiling fails."""

    def __init__(self) -> None:
        self.compiled = torch.compile(rules, fullgraph=True, options=OPTIONS)
        self.failed = False

    def __call__(
        self, settings: SearchSettings, tasks: Tasks, state: State, view: View, action: Action
    ) -> tuple[State, View, Work]:
        arguments = tasks, state, view, action
        if not self.failed and len(view.active) > 1:  # a batch of one would be compiled afresh
            for tensor in tree_leaves(arguments):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
            try:
                return self.compiled(settings, *arguments)
            except Exception as error:  # a compiler fails in many ways
                self.failed = True
                print(f"Training uncompiled, since compiling failed: {_first_line(error)}", file=sys.stderr)
        return rules(settings, *arguments)


@cache
def compiled_rules() -> CompiledRules:
    """One for the process, so that its cohorts compile once."""
    return CompiledRules()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
