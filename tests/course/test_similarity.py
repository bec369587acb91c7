import re
import runpy
from pathlib import Path

import pytest

from parl_lite.course.assignment import kind
from parl_lite.course.editions import find_sources
from parl_lite.course.marking import Result
from parl_lite.course.reports import SOLUTION, close_pairs

SOURCES = find_sources(None)
OTHER = """
def longest(stages):
    best = [0] * len(stages)
    for number in range(len(stages)):
        for steps in stages[number]["subagents"]:
            if steps > best[number] and not isinstance(steps, bool):
                best[number] = int(steps)
    while best and best[-1] == 0:
        del best[-1]
    return {"each": best, "all": sum(best), "mean": sum(best) / max(len(best), 1)}
"""


def pairs(name, **works):
    results = {
        x: Result(assignment=name, statuses=[], problems={}, written={}, work=[("cell", y) for y in cells])
        for x, cells in works.items()
    }
    return {(first, second) for first, second, _ in close_pairs(SOURCES[name].cells, results)}


def disguised(code):
    """With other local names, comments and spacing."""
    for name in set(re.findall(r"(?m)^ +(\w+) = ", code)):
        code = re.sub(rf"(?<![.\w]){name}\b", f"my_{name}", code)
    return re.sub("###.*", "# mine\n", code)


@pytest.mark.parametrize("name", SOURCES)
def test_a_disguised_copy_of_the_solution_is_flagged_and_what_was_handed_out_is_not(name):
    cells = SOURCES[name].cells
    solution = [x.source for x in cells if kind(x) == "answer"]
    given = [x.source + "\n# seen" for x in cells if kind(x) == "given"]
    assert pairs(name, copy=map(disguised, solution), a=given, b=given) == {("copy", SOLUTION)}


def test_two_who_share_code_are_flagged_and_prose_is_not():
    prose = ["The critical path of a swarm is what def and lambda are not about. " * 20]
    wrong = runpy.run_path(Path(__file__).parent / "wrong/rewards.py")["BORROWED"].values()
    assert pairs("rewards", a=[OTHER], b=[disguised(OTHER)], c=prose, d=prose, e=wrong) == {("a", "b")}
