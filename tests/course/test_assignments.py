"""Every assignment's tests, on its solution, its blank notebook and wrong answers."""

import ast
import contextlib
import copy
import os
import runpy
from functools import cache
from itertools import takewhile
from pathlib import Path

import nbformat
import pytest
from nbgrader.nbgraderformat import MetadataValidator

from parl_lite.course.assignment import grading, kind
from parl_lite.course.editions import Source, find_sources
from parl_lite.course.examiner import new_namespace, run_test
from parl_lite.course.marking import mark, read_attempt
from parl_lite.course.supervisor import Limits, Supervisor, sandbox

pytestmark = pytest.mark.slow

SOURCES = find_sources(None)
CLASS_SEED = os.environ.get("CLASS_SEED", "a class of the tests")
ANSWERS = {path.stem: runpy.run_path(path) for path in Path(__file__).parent.glob("wrong/*.py")}
WRONG = [
    pytest.param(name, problem, *answer, id=f"{name}-{problem}-{number}")
    for name in sorted(ANSWERS)
    for problem, answers in ANSWERS[name]["WRONG"].items()
    for number, answer in enumerate(answers)
]
BORROWED = [
    pytest.param(name, problem, code, id=f"{name}-{problem}")
    for name in sorted(ANSWERS)
    for problem, code in ANSWERS[name]["BORROWED"].items()
]


@cache
def edition(name):
    return Source(SOURCES[name].path, f"class {CLASS_SEED}").edition


def solved_up_to(name, problem):
    """Later answers are not needed, and some compute for a second."""
    cells = takewhile(lambda x: grading(x).get("grade_id") != problem, SOURCES[name].cells)
    return [x.source for x in cells if kind(x) == "answer"]


def marked(name, cells, problem=None):
    """The points that the cells earn, and the hidden tests' hints. In this process, which is quicker."""
    assignment = edition(name).assignment
    theirs, ours = new_namespace(assignment), new_namespace(assignment)
    for code in cells:
        with contextlib.suppress(NotImplementedError):
            exec(code, theirs)
    ours |= {answer: theirs[answer] for answer in assignment.answers if answer in theirs}
    points, hints = 0, []
    for test in assignment.tests:
        if problem in (None, test.problem):
            outcomes = run_test(assignment, test, ours)
            assert not any("The test stopped" in x.hint for x in outcomes), outcomes
            points += test.points * sum(x.passed for x in outcomes) / len(outcomes)
            hints += [x.hint or "wrong" for x in outcomes if not x.passed and (test.hidden or not problem)]
    return points, hints


@pytest.mark.parametrize("name", SOURCES)
def test_the_solution_gets_full_marks_from_the_grader_and_its_demonstrations_run(name, tmp_path):
    ours, answers = edition(name), iter(edition(name).solution)
    notebook = copy.deepcopy(ours.notebook)
    for cell in notebook.cells:
        if kind(cell) == "answer":
            cell.source = next(answers)
        elif kind(cell) == "demo":  # as if the student had written it
            cell.source, cell.metadata = f"# mine\n{cell.source}", {}
    attempt = read_attempt(nbformat.writes(notebook).encode())
    with Supervisor(Limits(seconds=600), tmp_path, sandbox()) as supervisor:
        # Our answers give plain data, so the tests need no use of a student's object to be allowed.
        result = mark(ours.assignment, ours.notebook.cells, attempt, supervisor, allowed={})
    assert not [*result.notes, *result.statuses, *(x.hints for x in result.problems.values() if x.hints)]
    assert result.score + sum(result.written.values()) == result.max_score == 20


@pytest.mark.parametrize("name", SOURCES)
def test_the_blank_notebook_gets_none(name):
    assert marked(name, [x.source for x in edition(name).notebook.cells if kind(x) == "answer"])[0] == 0


@pytest.mark.parametrize("name", SOURCES)
def test_each_problem_has_two_wrong_answers_that_its_hints_tell_apart(name):
    wrong = ANSWERS[name]["WRONG"]
    assert wrong.keys() == edition(name).assignment.points.keys()
    assert all(len({hint for _, hint in answers}) >= 2 for answers in wrong.values())


@pytest.mark.parametrize(("name", "problem", "code", "hint"), WRONG)
def test_a_wrong_answer_loses_points_and_is_named(name, problem, code, hint):
    points, hints = marked(name, [*solved_up_to(name, problem), code], problem)
    assert points < edition(name).assignment.points[problem]
    assert hint in " ".join(hints)


@pytest.mark.parametrize(("name", "problem", "code"), BORROWED)
def test_calling_the_package_earns_nothing(name, problem, code):
    points, hints = marked(name, [*solved_up_to(name, problem), code], problem)
    assert points == 0
    assert "write it yourself" in hints[0]


@pytest.mark.parametrize("name", SOURCES)
def test_the_students_notebook_is_valid_and_gives_nothing_away(name):
    notebook, assignment = edition(name).notebook, edition(name).assignment
    nbformat.validate(notebook)
    MetadataValidator().validate_nb(notebook)
    text = nbformat.writes(notebook)
    assert not [x for x in ("SOLUTION", "HIDDEN", f"class {CLASS_SEED}") if x in text]
    assert not [test.id for test in assignment.tests if test.hidden and test.id in text]
    shown = "\n".join(cell.source for cell in notebook.cells)
    assert not [x for x in assignment.secrets.splitlines() if x in shown or x.split()[0] + " =" in text]
    for code in edition(name).solution:
        for part in code.split("### BEGIN SOLUTION")[1:]:
            assert part.split("### END SOLUTION")[0].strip() not in shown


def test_the_faulty_pieces_that_students_read_are_those_that_made_the_logs():
    pieces = {"constants": {}, "shown": {}}
    for cell in SOURCES["silent-bugs"].cells:
        for node in ast.parse(cell.source if cell.cell_type == "code" else "").body:
            if getattr(node, "name", "").startswith("old_"):
                code = [ast.unparse(x) for x in node.body[bool(ast.get_docstring(node)) :]]
                pieces["constants" if kind(cell) == "constants" else "shown"][node.name] = code
    assert len(pieces["shown"]) == 5
    assert pieces["shown"] == pieces["constants"]
