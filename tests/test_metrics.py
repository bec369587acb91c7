import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from parl_lite import critical_steps, parallelism, total_steps

MAIN = tensor([[1.0, 2.0, 1.0]])
SUB = tensor([[[3.0, 5.0, -1.0], [-1.0, -1.0, -1.0], [2.0, 2.0, 4.0]]])
RAGGED = [[3, 5], [], [2, 2, 4]]


def test_by_hand_with_a_mask():
    assert critical_steps(MAIN, SUB, SUB >= 0).tolist() == [13]
    assert total_steps(MAIN, SUB, SUB >= 0).tolist() == [20]
    assert parallelism(MAIN, SUB, SUB >= 0).item() == pytest.approx(20 / 13)


def test_a_mask_may_cover_whole_stages_and_hide_nan():
    main, sub = tensor([[1.0, math.nan]]), tensor([[[2.0], [math.nan]]])
    assert critical_steps(main, sub, tensor([[1, 0]])).tolist() == [3]


def test_ragged_stages_of_two_zero_and_three_subagents():
    assert critical_steps([[1, 2, 1]], [RAGGED]).tolist() == [13]
    assert critical_steps(MAIN, [RAGGED]).tolist() == [13]
    assert critical_steps([1, 2, 1], RAGGED).tolist() == 13


def test_no_subagents_at_all_costs_the_main_steps():
    assert critical_steps(tensor([[1, 2]]), torch.zeros(1, 2, 0)).tolist() == [3]
    assert parallelism(tensor([[1, 2], [0, 0]]), torch.zeros(2, 2, 0)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((MAIN, SUB), "`mask`"),
        ((-MAIN, SUB.abs()), "main steps"),
        ((MAIN, SUB * math.nan), "finite"),
        ((MAIN, SUB[0]), r"\(B, T, N\)"),
        ((MAIN, SUB, tensor([True])), "mask must be"),
        ((MAIN, SUB, SUB), "mask must hold"),
        (([[1, 1]], [[[2]]]), "2 entries"),
        (([[1, 1]], [[2, 3]]), "each stage needs"),
        (([1, 1], [[2], ["x"]]), "numbers"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        critical_steps(*arguments)


STEPS = st.integers(0, 50)


@given(st.lists(st.lists(st.tuples(STEPS, st.lists(STEPS, max_size=5)), max_size=5), min_size=1, max_size=4))
def test_agrees_with_a_plain_loop(batch):
    main = [[own for own, _ in episode] for episode in batch]
    sub = [[others for _, others in episode] for episode in batch]
    assert critical_steps(main, sub).tolist() == [sum(m + max(s, default=0) for m, s in e) for e in batch]
    assert total_steps(main, sub).tolist() == [sum(m + sum(s) for m, s in e) for e in batch]
    assert (parallelism(main, sub) >= 1).all()


def test_only_the_slowest_subagent_has_a_gradient():
    stage = tensor([3.0, 5.0], requires_grad=True)
    critical_steps([1, 1], [stage, []]).backward()
    assert stage.grad.tolist() == [0, 1]


@pytest.mark.parametrize("metric", [critical_steps, total_steps, parallelism])
def test_stays_on_the_device(metric):
    assert metric(MAIN.to("meta"), SUB.to("meta"), (SUB >= 0).to("meta")).is_meta


def test_small_integers_do_not_wrap():
    assert critical_steps(tensor([[200]], dtype=torch.uint8), tensor([[[100]]], dtype=torch.uint8)) == 300
