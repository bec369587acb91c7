import contextlib
import functools
import subprocess
import sys

import pytest
import torch

from parl_lite import critical_steps
from parl_lite.course import Checks, lines_run


def outcomes(*arguments, forbid=(), method="equal", **options):
    with contextlib.suppress(AssertionError), Checks(forbid) as check:
        getattr(check, method)("a check", *arguments, **options)
    return Checks.latest


@pytest.mark.parametrize(
    ("result", "expected", "passes"),
    [
        (torch.tensor([1.0, 2.0], requires_grad=True), [1, 2], True),
        ((torch.tensor(1.00001), "a"), [1, "a"], True),
        ({"x": torch.tensor(3)}, {"x": 3}, True),
        (1.01, 1, False),
        ([[1, 1]], [1, 1], False),
        (1, [1, 1], False),
        (float("nan"), 0, False),
        ("1", 1, False),
        (None, 0, False),
        ({"x": 3, "y": 4}, {"x": 3}, False),
    ],
)
def test_what_counts_as_equal(result, expected, passes):
    assert outcomes(lambda: result, expected)[0].passed == passes


def test_a_failure_gives_the_hint_of_its_mistake_and_not_the_answer(capsys):
    assert outcomes(lambda: 5, 4217, "General.", wrong={"Five.": 5})[0].hint == "Five."
    assert outcomes(lambda: 6, 4217, "General.", wrong={"Five.": 5})[0].hint == "General."
    assert "4217" not in capsys.readouterr().out


def test_a_failed_block_raises_after_running_every_check():
    with pytest.raises(AssertionError, match="2 of 3 checks failed"), Checks() as check:
        check.equal("raises", lambda: 1 / 0, 1)
        check.that("text is a hint", lambda: "Look again.")
        check.that("true", lambda: True)
    assert [x.passed for x in Checks.latest] == [False, False, True]


def test_a_forbidden_module_is_seen_under_any_name_and_only_while_watched():
    hidden = functools.partial(critical_steps, [1], [[2]])
    assert not outcomes(hidden, 3, forbid=["parl_lite.metrics"])[0].passed
    assert outcomes(hidden, 3, forbid=["parl", "parl_lite.met"])[0].passed
    assert outcomes(hidden, forbid=["parl_lite.metrics"], method="that", watch=False)[0].passed


def test_a_forbidden_module_need_not_exist():
    assert outcomes(lambda: critical_steps([1], [[2]]), 3, forbid=["parl_lite.experiments.gone"])[0].passed


def test_the_checks_load_nothing_of_the_grader():
    script = "import sys; from parl_lite.course import Checks, lines_run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {x for x in loaded if x.startswith("parl_lite.course.")} == {"parl_lite.course.checks"}
    assert not {"torch", "pandas", "pydantic"} & set(loaded)


def test_lines_grow_with_a_loop_only():
    def count(function, size):
        values = torch.ones(size)
        return lines_run(lambda: function(values))

    assert count(torch.sum, 1) == count(torch.sum, 500)
    assert count(lambda x: [y + 1 for y in x.tolist()], 500) >= 500
    assert count(lambda x: print(x, f"{x}", x.numpy()), 2) == count(
        lambda x: print(x, f"{x}", x.numpy()), 500
    )
    assert count(lambda x: [print(x), [y + 1 for y in x.tolist()]], 500) >= 500
