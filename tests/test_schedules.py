import math

import pytest
import torch

from parl_lite import Constant, Cosine, Linear, Phases, PiecewiseLinear

SCHEDULES = [Constant(), Linear(0.5), Cosine(0.5), Phases([1, 0.5, 0.1])]
PROGRESS = [0, 0.125, 0.25, 0.5, 0.75, 1, 7]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Constant(), [1, 1, 1, 1, 1, 1, 1]),
        (Linear(0.5), [1, 0.75, 0.5, 0, 0, 0, 0]),
        (Cosine(0.5), [1, (2 + math.sqrt(2)) / 4, 0.5, 0, 0, 0, 0]),
        (Phases([1, 0.5, 0.1]), [1, 1, 1, 0.5, 0.1, 0.1, 0.1]),
        (Phases([1, 3], boundaries=[0.25]), [1, 1, 3, 3, 3, 3, 3]),
    ],
)
def test_values_by_hand_singly_and_batched(schedule, expected):
    assert [float(schedule(progress)) for progress in PROGRESS] == pytest.approx(expected)
    assert schedule(torch.tensor(PROGRESS)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("progress", [-5, math.nan, math.inf])
def test_progress_before_the_start_is_refused(schedule, progress):
    with pytest.raises(ValueError, match="progress"):
        schedule(progress)


@pytest.mark.parametrize(
    "make", [lambda: Linear(0), lambda: Cosine(-1), lambda: Phases([]), lambda: Phases([1, 2], [0])]
)
def test_a_schedule_of_no_length_is_refused(make):
    with pytest.raises(ValueError, match="above 0"):
        make()


@pytest.mark.parametrize(("schedule", "slope"), [(Linear(0.5), -2), (Cosine(0.5), -math.pi)])
def test_differentiable(schedule, slope):
    progress = torch.tensor(0.25, requires_grad=True)
    schedule(progress).backward()
    assert progress.grad.item() == pytest.approx(slope)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_stays_on_the_device(schedule):
    factors = schedule(torch.zeros(2, 3, device="meta"))
    assert factors.is_meta
    assert factors.shape == (2, 3)


def test_a_piecewise_linear_schedule_by_hand():
    schedule = PiecewiseLinear([(0.2, 1), (0.4, 2), (0.4, 0.5), (0.9, 0)])
    progress = torch.tensor([0, 0.2, 0.3, 0.399, 0.4, 0.65, 0.9, 3], dtype=torch.float64)
    assert schedule(progress).tolist() == pytest.approx([1, 1, 1.5, 1.995, 0.5, 0.25, 0, 0])
    assert PiecewiseLinear([(0.5, 0.3)])(0.9) == 0.3


@pytest.mark.parametrize("points", [[], [(0.5, 1), (0.4, 1)], [(2, 1)], [(0, -1)], [(0, math.nan)]], ids=str)
def test_points_that_make_no_schedule_are_refused(points):
    with pytest.raises(ValueError, match="point"):
        PiecewiseLinear(points)
