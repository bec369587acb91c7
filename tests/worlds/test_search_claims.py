"""Both failures emerge and PARL cures them. Set PARL_LITE_FIRST_SEED to try eight other seeds."""

import os
from statistics import fmean

import pytest

from parl_lite import sweep

pytestmark = pytest.mark.slow

PRESETS = ["outcome-only", "instantiation-only", "constant", "parl"]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def scores(request, tmp_path_factory):
    settings = {"seed": int(os.environ.get("PARL_LITE_FIRST_SEED", 1000)), "device": request.param}
    result = sweep(tmp_path_factory.mktemp("claims"), presets=PRESETS, seeds=8, settings=settings)
    assert not result.failures
    arms = {preset: [run.eval for run in result.runs if run.label == preset] for preset in PRESETS}
    return arms | result.runs[0].baselines


def subagents_on(family, score):
    return score["by_family"][family]["subagents"]


def test_the_expert_is_strong(scores):
    assert scores["expert"]["f1"] >= 0.85


def test_the_outcome_alone_collapses_to_serial_work(scores):
    holds = [
        s["subagents"] < 0.5 and abs(s["f1"] - scores["serial"]["f1"]) <= 0.03 for s in scores["outcome-only"]
    ]
    assert sum(holds) >= 7


def test_the_instantiation_reward_buys_spurious_parallelism(scores):
    holds = [
        s["subagents"] >= 1.5 * scores["expert"]["subagents"]
        and s["finish_rate"] < 0.85
        and subagents_on("chain", s) > 3
        for s in scores["instantiation-only"]
    ]
    assert sum(holds) >= 7


def test_the_finish_reward_helps(scores):
    assert sum(s["finish_rate"] >= 0.9 for s in scores["constant"]) >= 7


def test_parl_cures_both(scores):
    holds = [
        s["f1"] >= collapsed["f1"] + 0.15
        and s["f1"] >= scores["expert"]["f1"] - 0.07
        and s["critical_steps"] <= 0.75 * scores["serial"]["critical_steps"]
        and subagents_on("chain", s) < 1
        and subagents_on("wide", s) > 5
        for s, collapsed in zip(scores["parl"], scores["outcome-only"], strict=True)
    ]
    assert sum(holds) >= 7
    assert fmean(s["f1"] for s in scores["parl"]) > fmean(s["f1"] for s in scores["constant"])
