"""Against the real open-parl package, which is imported as `parl`."""

import inspect
import math

import parl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

import parl_lite
from parl_lite import CriticalStepsMetric, PARLReward


def script(package, seed, step):
    """Uses all of open-parl, and returns every value and gradient."""
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(6, 4, generator=generator).requires_grad_()
    subagents = torch.randint(51, (6,), generator=generator).float().requires_grad_()
    success = tensor([0, 0, 1, 1, 1, 0.5], requires_grad=True)
    main = torch.rand(6, 3, generator=generator).requires_grad_()
    sub = torch.randint(4, (6, 3, 5), generator=generator).float().requires_grad_()

    reward = package.PARLReward(lambda_init=0.3, lambda_final=0.05, total_training_steps=1000, device="cpu")
    results = reward.compute_full_reward(subagents, features, success, step, max_subagents=50)
    results["defaults"] = package.PARLReward()(results["r_parallel"], success > 0, features[:, 0], step)
    results["one value for all"] = reward(tensor(0.5), tensor([1]), features[:, 0], step)
    results["lambda"] = reward.anneal_lambda(step)
    results["critical"] = package.CriticalStepsMetric(orchestration_overhead=0.7)(main, sub)
    results["whole numbers"] = package.CriticalStepsMetric()(main.long(), sub.long())
    results["one episode"] = package.CriticalStepsMetric()(main[0], sub[0])
    sum(value.sum() for value in results.values()).backward()
    return results, [x.grad for x in (features, subagents, success, main, sub)]


@given(st.integers(0, 10**6), st.integers(0, 20_000) | st.integers(0, 1_000))
def test_one_changed_import_gives_the_same_values_and_gradients(seed, step):
    torch.testing.assert_close(script(parl_lite, seed, step), script(parl, seed, step), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", parl.__all__)
def test_the_same_arguments_defaults_attributes_and_checkpoints(name):
    ours, theirs = getattr(parl_lite, name), getattr(parl, name)
    for method, _ in inspect.getmembers(theirs, inspect.isfunction):
        mine, original = (inspect.signature(getattr(c, method)).parameters.values() for c in (ours, theirs))
        assert [(p.name, p.default) for p in mine][: len(original)] == [(p.name, p.default) for p in original]
    for attribute, value in vars(theirs()).items():
        assert attribute.startswith("_") or getattr(ours(), attribute) == value
    ours().load_state_dict(theirs().state_dict())


def test_a_negative_step_is_refused():
    with pytest.raises(ValueError, match="training_step"):
        PARLReward().anneal_lambda(-5)


def test_a_schedule_of_no_steps_is_refused():
    with pytest.raises(ValueError, match="total_training_steps"):
        PARLReward(total_training_steps=0)


def test_a_failed_flood_scores_below_a_full_success():
    rewards = PARLReward().compute_full_reward(tensor([5000, 0]), torch.ones(2, 3), tensor([0, 1]), 0)
    assert rewards["r_parallel"].tolist() == [1, 0]
    assert rewards["total_reward"].tolist() == pytest.approx([0.1, 0.9])


def test_success_never_broadcasts_to_a_square():
    with pytest.raises(ValueError, match=r"success is \(2, 1\)"):
        PARLReward()(torch.ones(2), torch.ones(2, 1), torch.ones(2), 0)
    with pytest.raises(ValueError, match=r"success is \(2, 1\)"):
        PARLReward().compute_full_reward(torch.ones(2), torch.ones(2, 3), torch.ones(2, 1), 0)


def test_a_failed_episode_with_nan_quality_has_a_task_term_of_zero():
    features = tensor([[math.nan], [0.5]], requires_grad=True)
    rewards = PARLReward().compute_full_reward(tensor([0, 0]), features, tensor([0, 1]), 0)
    assert rewards["task_component"].tolist() == pytest.approx([0, 0.45])
    rewards["total_reward"].sum().backward()
    assert features.grad.isfinite().all()
    assert PARLReward()(tensor([0.0]), tensor([0]), tensor([math.nan]), 0) == 0
    with pytest.raises(ValueError, match="finite"):
        PARLReward()(tensor([0.0]), tensor([1]), tensor([math.nan]), 0)


def test_the_metric_takes_ragged_and_empty_stages_and_refuses_negative_padding():
    metric = CriticalStepsMetric()
    assert metric([[1, 1, 1]], [[[3, 5], [], [2, 2, 4]]]).tolist() == [12]
    assert metric(tensor([[1, 2]]), torch.zeros(1, 2, 0)).tolist() == [3]
    with pytest.raises(ValueError, match="`mask`"):
        metric(tensor([[1]]), tensor([[[3, -1]]]))


@pytest.mark.parametrize("target", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("move_input", [False, True])
def test_a_moved_module_gives_results_on_its_device(target, move_input):
    ones = torch.ones(2, 3, 4, device=target if move_input else "cpu")
    results = PARLReward().to(target).compute_full_reward(ones[:, 0, 0], ones[:, 0], ones[:, 0, 0], 10)
    results["critical"] = CriticalStepsMetric().to(target)(ones[..., 0], ones)
    assert {value.device.type for value in results.values()} == {target}
