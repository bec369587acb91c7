import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from parl_lite import group_advantages, token_clip_loss
from parl_lite.loss import clip_loss_kernel


def test_advantages_by_hand():
    assert group_advantages(tensor([[1, 2, 6]])).tolist() == [[-2, -1, 3]]
    assert group_advantages(tensor([[1, 3, 5]]), normalize=True).tolist() == [[-1, 0, 1]]


@pytest.mark.parametrize("normalize", [False, True])
def test_only_differences_within_a_group_count(normalize):
    low, high = group_advantages(tensor([[0.0, 1.0], [100.0, 101.0]]), normalize)
    assert low[1] > 0
    assert torch.equal(low, high)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_seven_equal_rewards_have_advantages_of_exactly_zero(normalize, dtype):
    rewards = torch.full((1, 7), 0.35, dtype=dtype, requires_grad=True)
    advantages = group_advantages(rewards, normalize)
    assert advantages.tolist() == [[0] * 7]
    advantages.sum().backward()
    assert rewards.grad.isfinite().all()


def test_rounding_is_no_signal_but_a_small_difference_is():
    rewards = tensor([[0.1 + 0.2, 0.3], [1e-9, 0]], dtype=torch.float64)
    assert group_advantages(rewards, normalize=True)[:, 0].tolist() == pytest.approx([0, math.sqrt(0.5)])


@pytest.mark.parametrize(
    ("rewards", "cause"), [([[1.0]], "at least 2"), ([1.0, 2.0], "groups, K"), ([[1.0, math.nan]], "finite")]
)
def test_bad_rewards_name_their_cause(rewards, cause):
    with pytest.raises(ValueError, match=cause):
        group_advantages(tensor(rewards))


def test_the_mean_is_over_tokens_not_episodes():
    log_probs, mask = torch.zeros(2, 8), torch.arange(8) < tensor([[2], [8]])
    assert token_clip_loss(log_probs, log_probs, tensor([1.0, -1.0]), mask).item() == pytest.approx(0.6)


def test_a_loss_of_zero_at_the_first_step_still_has_a_gradient():
    log_probs = torch.full((2, 1), -0.7, requires_grad=True)
    loss = token_clip_loss(log_probs, log_probs, tensor([1.0, -1.0]), torch.ones(2, 1))
    loss.backward()
    assert loss == 0
    assert log_probs.grad.tolist() == [[-0.5], [0.5]]


@pytest.mark.parametrize("ppo", [False, True])
def test_nan_under_the_mask_does_no_harm(ppo):
    log_probs = tensor([[-1.0, math.nan], [math.nan, -math.inf]], requires_grad=True)
    mask, advantages = tensor([[True, False], [False, False]]), tensor([2.0, math.nan])
    weights = tensor([[1.0, math.nan], [math.nan, math.nan]])
    loss = token_clip_loss(log_probs, log_probs, advantages, mask, tau=0.1, ppo=ppo, weights=weights)
    loss.backward()
    assert loss == -2
    assert log_probs.grad.tolist() == [[-2, 0], [0, 0]]


@pytest.mark.parametrize(
    ("ppo", "advantage", "has_gradient"),
    [
        (False, 1.0, [False, True, False]),
        (False, -1.0, [False, True, False]),
        (True, 1.0, [True, True, False]),
        (True, -1.0, [False, True, True]),
    ],
)
def test_k25_masks_both_sides_and_ppo_only_one(ppo, advantage, has_gradient):
    log_probs = tensor([[0.5, 1.1, 2.0]]).log().requires_grad_()
    arguments = log_probs, torch.zeros(1, 3), tensor([advantage]), torch.ones(1, 3, dtype=torch.bool)
    loss, clipped = clip_loss_kernel(*arguments, alpha=0.8, beta=1.2, tau=0, ppo=ppo)
    loss.backward()
    assert (log_probs.grad[0] != 0).tolist() == has_gradient
    assert clipped.item() == pytest.approx(has_gradient.count(False) / 3)


def test_a_huge_ratio_does_not_overflow():
    log_probs = torch.zeros(1, 1, requires_grad=True)
    token_clip_loss(log_probs, tensor([[-500.0]]), tensor([1.0]), tensor([[True]]), tau=0.01).backward()
    assert log_probs.grad.item() == pytest.approx(10)


@given(st.integers(0, 10**6), st.booleans())
def test_agrees_with_a_plain_loop(seed, ppo):
    generator = torch.Generator().manual_seed(seed)
    new, old, weights, chance = torch.rand(4, 3, 5, generator=generator, dtype=torch.float64)
    advantages, mask = torch.randn(3, generator=generator, dtype=torch.float64), chance < 0.6
    terms = []
    for b, d in mask.nonzero().tolist():
        ratio, advantage = math.exp(new[b, d] - old[b, d]), advantages[b].item()
        term = min(max(ratio, 0.7), 1.3) * advantage
        term = min(term, ratio * advantage) if ppo else term
        terms.append(weights[b, d].item() * (term - 0.2 * math.log(ratio) ** 2))
    loss = token_clip_loss(new, old, advantages, mask, alpha=0.7, beta=1.3, tau=0.2, ppo=ppo, weights=weights)
    assert loss.item() == pytest.approx(-sum(terms) / max(len(terms), 1))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"advantages": torch.ones(2, 1)}, "advantages"),
        ({"mask": torch.ones(2, 4)}, "shapes"),
        ({"log_probs": torch.full((2, 3), math.nan)}, "finite"),
        ({"alpha": -0.2}, "alpha"),
        ({"beta": 0.2}, "beta"),
        ({"tau": -1}, "tau"),
        ({"weights": -torch.ones(2, 3)}, "weights"),
    ],
)
def test_bad_input_names_its_cause(fault, cause):
    zeros = torch.zeros(2, 3)
    good = dict(log_probs=zeros, old_log_probs=zeros, advantages=torch.ones(2), mask=zeros == 0)
    with pytest.raises(ValueError, match=cause):
        token_clip_loss(**good | fault)


def test_stays_on_the_device():
    x = torch.zeros(4, 3, device="meta")
    advantages = group_advantages(x[:2, :2], normalize=True).flatten()
    assert token_clip_loss(x, x, advantages, x.bool()).is_meta


@pytest.mark.parametrize(("dtype", "pair"), [(torch.bfloat16, [0.9, 0.91]), (torch.float16, [0, 1e-4])])
def test_half_precision_keeps_a_small_difference(dtype, pair):
    advantages = group_advantages(tensor([pair], dtype=dtype), normalize=True)
    assert advantages.dtype == dtype
    assert advantages[0].tolist() == pytest.approx([-0.707, 0.707], abs=0.01)
