"""The GPU path, as far as a CPU can check it. On `meta` any attempt to read a value fails, too."""

from dataclasses import replace

import pytest
import torch
from torch.utils._pytree import tree_leaves

from parl_lite.experiments.plan import make_plan
from parl_lite.worlds import choices, rollout

META = torch.device("meta")


@pytest.fixture(params=["search", "reading", "apprentices", "crowd", "countdown"])
def plan(request):
    own = {"plasticity": 1} if request.param == "apprentices" else {}
    plan = make_plan({"world": request.param, "device": "cpu", "entropy": 0.01, "normalize": True} | own)
    if request.param == "reading":
        plan.world.training_table = request.getfixturevalue("reading_table")
    return plan


def test_the_guard_catches_a_tensor_left_behind(one_device):
    with one_device(), pytest.raises(AssertionError, match="mixes devices"):
        torch.zeros(3, device=META).gather(0, torch.zeros(1, dtype=torch.long))


def test_no_tensor_is_left_behind(plan, one_device):
    trainer = replace(plan, device=META).trainer()
    untrained = trainer.untrained_policy()
    tasks = {name: x.to(META) for name, x in plan.world.draw_tasks(4, False).items()}
    with one_device():
        statistics = trainer.update()
        played = [vars(play(tasks)) for play in plan.world.baselines(untrained).values()]
        played.append(vars(plan.world.rollout(trainer.policy, tasks)))
    gradients = [parameter.grad for parameter in trainer.policy.parameters()]
    leaves = tree_leaves((statistics, played, gradients))
    assert {x.device for x in leaves if isinstance(x, torch.Tensor)} == {META}


def test_the_padded_path_of_a_gpu_learns_what_the_cpu_does(plan, monkeypatch):
    def first_update():
        trainer = replace(plan.trainer(), epochs=1)
        return trainer.update(), [parameter.grad for parameter in trainer.policy.parameters()]

    skipping = first_update()
    for module in (choices, rollout):
        monkeypatch.setattr(module, "can_look", lambda tensor: False)
    torch.testing.assert_close(first_update(), skipping, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_the_device_check_passes(cli, device):
    result = cli("check-device", "--device", device)
    assert result.returncode == 0
    assert result.stdout.count(" ok") == 7


def test_the_device_check_fails_on_a_device_that_computes_otherwise(cli, monkeypatch):
    from parl_lite.experiments import device_check

    monkeypatch.setattr(device_check, "replace", lambda plan, device: make_plan({"seed": 1, "device": "cpu"}))
    monkeypatch.setattr(device_check, "train", lambda device, run=device_check.train: run(steps=1))
    result = cli("check-device", "--device", "cpu")
    assert result.returncode == 1
    assert "FAILED" in next(line for line in result.stdout.splitlines() if "gradient" in line)


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_auto_takes_a_gpu_when_there_is_one(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert make_plan({}).device.type == chosen


def test_a_missing_gpu_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "no GPU" in cli("check-device").stderr
    assert "device cuda" in cli("train", "--device", "cuda", "--out", tmp_path).stderr
