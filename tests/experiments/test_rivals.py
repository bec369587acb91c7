from copy import deepcopy

import pytest
import torch

from parl_lite import train
from parl_lite.experiments.plan import make_plan

QUICK = dict(steps=4, eval_tasks=200, device="cpu")


@pytest.mark.parametrize(("anneal", "progress", "price"), [(0, 0.9, 0.1), (0.5, 0.25, 0.05), (0.5, 0.5, 0)])
def test_the_penalty_prices_each_critical_step_and_fades(episodes, anneal, progress, price):
    settings = dict(lambda_parallel=0, lambda_finish=0, lambda_critical=0.1, anneal=anneal)
    played = episodes([1], [1], [0.5], [False])  # one step of its own, and one of a subagent
    assert make_plan(settings).trainer().reward(played, progress).item() == pytest.approx(0.5 - 2 * price)


def test_the_entropy_bonus_fades_only_if_asked_to():
    def weights(**settings):
        trainer = make_plan(QUICK | {"entropy": 0.2} | settings).trainer()
        return [(trainer.entropy_now, trainer.update())[0] for _ in range(4)]

    assert weights() == [0.2] * 4
    assert weights(entropy_anneal=0.5) == [0.2, 0.1, 0, 0]


def test_a_run_with_every_rival_resumes_where_it_was():
    plan = make_plan(QUICK | {"entropy": 0.2, "entropy_anneal": 1, "lambda_critical": 0.1, "imitation": 2})
    whole, resumed = plan.trainer(), plan.trainer()
    whole.update(), whole.update()
    resumed.load_state_dict(deepcopy(whole.state_dict()))
    torch.testing.assert_close(resumed.update(), whole.update(), rtol=0, atol=0)


def test_imitation_starts_near_the_expert():
    cold, warm = (train(**QUICK | {"steps": 1, "imitation": batches}) for batches in (0, 100))
    assert cold.eval["f1"] < 0.5
    assert warm.eval["f1"] > warm.baselines["expert"]["f1"] - 0.07


def test_the_penalty_can_stay_while_the_bonuses_fade(episodes):
    reward = make_plan({"lambda_critical": 0.1, "fade_critical": False}).trainer().reward
    assert reward(episodes([1], [1], [0.5], [False]), 0.9).item() == pytest.approx(0.3)
