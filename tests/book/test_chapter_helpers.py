import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from parl_lite import StagedReward
from parl_lite.book.examples import ending, slope_of_delegating, tally
from parl_lite.seeding import seeded
from parl_lite.worlds.search.world import SearchWorld


def run(subagents=12, finish_rate=1.0, on_chains=0, f1=0.85):
    scores = dict(
        subagents=subagents, finish_rate=finish_rate, f1=f1, by_family={"chain": {"subagents": on_chains}}
    )
    return SimpleNamespace(eval=scores, baselines={"serial": {"f1": 0.6}})


def test_each_way_to_end_has_its_word():
    runs = [run(0, None), run(finish_rate=0.7, on_chains=9), run(on_chains=5), run(f1=0.65), run()]
    assert list(map(ending, runs)) == ["collapsed", "spurious", "wasteful", "weak", "healthy"]
    assert tally([run(0, None), run(), run()]) == "2 healthy, 1 collapsed"


def test_the_slope_agrees_with_moving_the_bias_and_playing():
    world = SearchWorld()

    @torch.no_grad()
    def expected_f1(shift):
        with seeded(4, 0):
            policy = world.build_policy()
            policy.stage[-1].bias[1] += shift
            return world.rollout(policy, world.draw_tasks(10_000, False)).performance.mean().item()

    by_difference = (expected_f1(0.3) - expected_f1(-0.3)) / 0.6
    assert slope_of_delegating(StagedReward(0, 0), 4) == pytest.approx(by_difference, rel=0.12)


def test_a_missing_extra_is_named_with_its_install_command():
    script = "import sys; sys.modules['anywidget'] = None; import parl_lite.viz.widgets"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.endswith(
        'the widgets need anywidget; in a clone of parl-lite, run: pip install ".[widgets]"\n'
    )
