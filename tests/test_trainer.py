import copy
import random
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from parl_lite import train
from parl_lite.experiments.plan import make_plan
from parl_lite.seeding import seeded
from parl_lite.worlds.search.world import SearchWorld

QUICK = dict(steps=5, eval_tasks=50, device="cpu")


def weights(run):
    return parameters_to_vector(run.policy.parameters())


def column(run, name):
    return [row[name] for row in run.metrics]


def test_one_seed_twice_is_identical_and_another_differs():
    first, again, other = (train("search", seed=seed, **QUICK) for seed in (3, 3, 4))
    assert torch.equal(weights(first), weights(again))
    assert (first.metrics, first.eval) == (again.metrics, again.eval)
    assert first.metrics != other.metrics
    assert first.baselines == other.baselines


def test_the_callers_random_numbers_and_threads_are_left_alone():
    def draw():
        return random.random(), np.random.rand(), torch.rand(1).item(), torch.get_num_threads()

    with seeded(1, 1):
        expected = draw()
    with seeded(1, 1):
        train(**QUICK)
        assert draw() == expected


def test_training_and_evaluation_never_share_a_stream():
    def stream(*key):
        with seeded(*key):
            return torch.initial_seed()

    training = {stream(seed, update) for seed in range(5) for update in range(50)}
    assert len(training) == 250
    assert not training & {stream(0, batch, True) for batch in range(50)}


def test_a_group_of_one_is_refused_at_the_start():
    with pytest.raises(ValueError, match="group_size=1"):
        train(group_size=1)


def test_a_stalled_run_says_that_its_groups_are_tied():
    stalled = train(reward=lambda episodes, progress: torch.full_like(episodes.performance, 0.35), **QUICK)
    assert column(stalled, "tied_groups") == [1] * 5
    assert torch.equal(weights(stalled), parameters_to_vector(make_plan(QUICK).trainer().policy.parameters()))
    assert max(column(train(**QUICK), "tied_groups")) < 0.5


def test_the_clip_acts_only_from_the_second_pass():
    assert column(train(epochs=1, learning_rate=0.1, **QUICK), "clip_fraction") == [0] * 5
    assert max(column(train(epochs=2, learning_rate=0.1, **QUICK), "clip_fraction")) > 0.05


@pytest.mark.parametrize(
    "setting", [{"clip": "ppo"}, {"alpha": 0.99}, {"beta": 1.01}, {"tau": 5}, {"normalize": True}], ids=str
)
def test_each_setting_of_the_loss_reaches_it(setting):
    fast = QUICK | {"learning_rate": 0.1}
    assert not torch.equal(weights(train(**fast, **setting)), weights(train(**fast)))


def test_an_entropy_bonus_keeps_the_policy_undecided():
    plain, bonus = (train(entropy=entropy, **QUICK | {"steps": 30}) for entropy in (0, 1))
    assert bonus.metrics[-1]["entropy"] > plain.metrics[-1]["entropy"] + 0.1


@pytest.mark.parametrize("inside_the_policy", [False, True])
def test_subagent_networks_stay_frozen_and_outside_the_loss(errands, inside_the_policy):
    class WithNetworks(type(make_plan({"world": f"{errands}:Errands"}).world)):
        subagent = nn.Linear(1, 1).requires_grad_(not inside_the_policy)

        def build_policy(self):
            policy = super().build_policy()
            if inside_the_policy:
                policy.subagent = self.subagent
            return policy

        def rollout(self, policy, tasks):
            report = self.subagent(tasks["errands"]).sigmoid()
            episodes = super().rollout(policy, {"errands": tasks["errands"] + report.round()})
            return replace(episodes, performance=episodes.performance * report[:, 0])

    before = copy.deepcopy(WithNetworks.subagent.state_dict())
    trainer = make_plan({"world": WithNetworks, "device": "cpu"}).trainer()
    for _ in range(5):
        trainer.update()
    assert not torch.equal(trainer.policy.weight, trainer.untrained_policy().weight)
    torch.testing.assert_close(WithNetworks.subagent.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in WithNetworks.subagent.parameters())
    assert set(trainer.state_dict()["policy"]) == {"weight", "bias"}


def test_token_weights_reach_the_loss(errands):
    class Weightless(type(make_plan({"world": f"{errands}:Errands"}).world)):
        def rollout(self, policy, tasks):
            episodes = super().rollout(policy, tasks)
            return replace(episodes, token_weights=torch.zeros_like(episodes.log_probs))

    trainer = make_plan({"world": Weightless, "device": "cpu"}).trainer()
    trainer.update()
    assert torch.equal(trainer.policy.weight, trainer.untrained_policy().weight)


def test_the_clip_range_narrows_towards_one():
    clip_range = make_plan({"clip_narrowing": 0.5}).trainer().clip_range
    assert clip_range(0) == (0.8, 1.25)
    assert clip_range(0.5) == pytest.approx((0.85, 1.1875))
    assert clip_range(1) == pytest.approx((0.9, 1.125))
    assert make_plan({}).trainer().clip_range(1) == (0.8, 1.25)


def test_a_trained_baseline_is_trained_as_a_run_of_its_own_world_is():
    class WithARival(SearchWorld):
        def trained_baselines(self, policy, train):
            tight = SearchWorld(budget=9)
            return {"itself": partial(self.rollout, policy), "tight": partial(tight.rollout, train(tight))}

    run = train(WithARival(), seed=3, **QUICK)
    assert run.baselines["itself"] == run.eval == train(seed=3, **QUICK).eval
    assert run.baselines["tight"] == train(seed=3, budget=9, **QUICK).eval
    assert "serial" in run.baselines


def test_a_reward_at_the_last_stage_is_a_reward_for_the_episode():
    def at_the_end(episodes, progress):
        rewards = torch.zeros_like(episodes.main_steps)
        rewards[:, -1] = episodes.performance
        return rewards

    for settings in ({}, {"normalize": True}):
        whole = train(preset="outcome-only", **QUICK, **settings)
        torch.testing.assert_close(weights(train(reward=at_the_end, **QUICK, **settings)), weights(whole))


@pytest.mark.parametrize(
    ("stages", "credits"),
    [(None, [3, 3, 1, 1]), ([1, 0, 0, 0], [1, 3, 3, 3])],
    ids=["equal shares", "named stages"],
)
def test_a_decision_is_credited_with_what_follows_it(episodes, stages, credits):
    """Two episodes get (4, 2) and (0, 0) in two stages: returns of 6 and 2, less group means of 3 and 1."""

    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.log_probs = nn.Parameter(torch.zeros(2, 4))

        def score(self, episodes):
            return self.log_probs, 0 * self.log_probs

    ones = torch.ones(2, 4)
    played = episodes(
        [0, 0], [0, 0], [0.0, 0.0], [False, False],
        log_probs=0 * ones, mask=ones.bool(), main_steps=ones[:, :2], sub_steps=ones[:, :2, None],
        decision_stages=stages and torch.tensor([stages] * 2),
    )  # fmt: skip
    world = SimpleNamespace(draw_tasks=lambda *_: {}, build_policy=Table, rollout=lambda *_: played)
    settings = dict(tasks=1, group_size=2, epochs=1, reward=lambda *_: torch.tensor([[4.0, 2], [0, 0]]))
    trainer = make_plan(QUICK | settings).trainer(world=world)
    assert trainer.update()["reward"] == 3
    assert (-8 * trainer.policy.log_probs.grad).tolist() == [credits, [-x for x in credits]]


def test_each_stage_pays_for_its_own_critical_steps(episodes):
    steps = dict(main_steps=torch.tensor([[1.0, 2]]), sub_steps=torch.tensor([[[3.0, 4], [0, 0]]]))
    plan = make_plan({"reward": lambda e, progress: 0 * e.main_steps, "lambda_critical": 1})
    assert plan.trainer().reward(episodes([2], [2], [1.0], [True], **steps), 0).tolist() == [[-5, -2]]


def test_decisions_that_cannot_be_placed_in_stages_are_refused(episodes):
    steps = dict(main_steps=torch.ones(1, 2), sub_steps=torch.ones(1, 2, 1))
    with pytest.raises(ValueError, match=r"needs Episodes\.decision_stages"):
        episodes([0], [0], [1.0], [True], **steps).per_decision(torch.ones(2, 1))
    with pytest.raises(ValueError, match="from 0 to 1, the last stage"):
        episodes([0], [0], [1.0], [True], **steps, decision_stages=torch.tensor([[2]])).check()
