"""The columns world's rules, and training on a small made-up folder."""

import json
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from parl_lite import critical_steps, train
from parl_lite.evaluation import evaluate
from parl_lite.experiments.plan import make_plan
from parl_lite.worlds.columns import pooling
from parl_lite.worlds.columns.policy import CELLS_A_STEP, Annotator, pretrained_generalist
from parl_lite.worlds.columns.world import finish_reward, outcome, parallel_reward, table_f1, timing

WORDS = {"City": "burg", "Lake": "water", "Saint": "holy", "Company": "limited", "Film": "returns"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Settings for 40 tables of one to three columns, in which one word gives the label away."""
    folder, rows, chance = tmp_path_factory.mktemp("own"), [], random.Random(0)
    (folder / "tables").mkdir()
    for table in range(40):
        labels = chance.sample(list(WORDS), 1 + table % 3)
        relation = [["", *(f"{WORDS[x]} {chance.getrandbits(12):x}" for _ in range(6))] for x in labels]
        (folder / "tables" / f"t{table}.json").write_text(json.dumps({"relation": relation}))
        rows += [f"t{table} {place},{label}" for place, label in enumerate(labels)]
    (folder / "col_cls.csv").write_text("\n".join(rows))
    sizes = dict(practice=12, steps=3, tasks=8, eval_tasks=32, compare=False)
    return dict(world="columns", data=str(folder), device="cpu", **sizes)


def flags(*rows):
    return torch.tensor(rows).bool()


def test_the_rewards_by_hand():
    exists, answered = flags([1, 1], [1, 0], [1, 0]), flags([1, 0], [1, 0], [1, 0])
    active = flags([[1, 0], [1, 0]], [[1, 1], [0, 0]], [[0, 0], [0, 0]])
    helped = flags([[1, 0], [0, 0]], [[1, 1], [0, 0]], [[0, 0], [0, 0]])
    f1 = table_f1(flags([1, 0], [1, 0], [0, 0]), answered, exists)
    assert f1.tolist() == pytest.approx([2 / 3, 1, 0])
    assert parallel_reward(active, helped, exists, 0.5, 0).tolist() == [0.25, 2, 0]
    # The loads are 3/4 and 1/4, so the first specialist pays a half each time, and the second earns one.
    assert parallel_reward(active, helped, exists, 0.5, 1).tolist() == [-0.25, 2, 0]
    assert finish_reward(active, answered, exists).tolist() == [0.5, 0, 0]


@given(st.integers(1, 4), st.lists(st.booleans(), min_size=1, max_size=5), st.integers(1, 15), st.booleans())
def test_the_timing_agrees_with_a_clock(steps, active, budget, side_by_side):
    ends = [steps + 2 * (1 if side_by_side else turn + 1) for turn in range(sum(active))]
    time = timing(torch.tensor([[steps, 0]]), flags([active, [0] * len(active)]), budget, side_by_side)
    assert critical_steps(time.main_steps, time.sub_steps) == min(max([steps, *ends]), budget)
    assert time.finished.sum() == sum(end <= budget for end in ends)
    assert time.answered.tolist() == [[max([steps, *ends]) <= budget, False]]


def test_the_state_is_that_of_the_recurrence():
    torch.manual_seed(0)
    network, lengths = Annotator(50, 3), torch.tensor([1, 4, 6])
    text = network.embed(torch.randint(1_000, (3, 6, 5)))
    states = network.read(text, torch.arange(6) < lengths[:, None])
    for keys, values, length, found in zip(*network.keys_and_values(text), lengths, states, strict=True):
        state = 0
        for t in range(1, length + 1):
            state = (1 - 1 / t) * state + keys[t - 1, :, :, None] * values[t - 1, :, None] / t
        torch.testing.assert_close(found, state)


@pytest.mark.parametrize("fusion", ["weighted_sum", "gated", "concat_project"])
def test_training_moves_all_but_the_specialists(small, fusion, device):
    trainer = make_plan(small | {"fusion": fusion, "device": device}).trainer()
    before = {name: x.clone() for name, x in trainer.policy.state_dict().items()}
    for _ in range(3):
        trainer.update()
    moved = {
        name.split(".")[0] for name, x in trainer.policy.state_dict().items() if not x.equal(before[name])
    }
    assert moved == {"primary", "fusion", "router", "pace"}
    assert not any(name.startswith("specialists") for name in trainer.state_dict()["policy"])
    torch.testing.assert_close(trainer.untrained_policy().state_dict(), before, rtol=0, atol=0)


def test_the_router_learns_whom_to_ask(small):
    run = train(**small | {"steps": 30, "tasks": 16, "practice": 40})
    tasks = run.world.draw_tasks(50, True)
    exists, active = tasks["columns"] >= 0, run.world.rollout(run.policy, tasks).extras["active"]
    owner = run.world.corpus.domains[tasks["gold"]].bool()
    assert (
        active[exists][owner[exists]].float().mean()
        > 0.9
        > 0.4
        > active[exists][~owner[exists]].float().mean()
    )


def test_evaluation_is_the_orchestrators_own_forward_pass_and_training_explores(small):
    run = train(**small)
    played = run.world.rollout(run.policy, tasks := run.world.draw_tasks(20, True))
    (exists, seen), chosen = played.observations, played.actions
    cells = tasks["cells"][exists]
    result = run.policy(
        cells, torch.arange(cells.shape[1]) < CELLS_A_STEP * chosen.steps[:, None], seen.hidden
    )
    assert chosen.active.any() and result["activation_mask"].equal(chosen.active)
    assert result["output"].argmax(-1).equal(chosen.label)
    explored = run.world.rollout(run.policy, tasks | {"held_out": ~tasks["held_out"]})
    assert not explored.actions.active.equal(chosen.active)


def test_uncertain_columns_weigh_more_and_forced_or_unused_choices_are_not_learnt(small):
    trainer = make_plan(small | {"emphasis": 3}).trainer()
    tasks = trainer.world.draw_tasks(20, False)
    trainer.world.forced_rate = 1
    played, exists = trainer.world.rollout(trainer.policy, tasks), tasks["columns"] >= 0
    uncertainty = 1 - trainer.policy.primary(tasks["cells"][exists][:, :CELLS_A_STEP]).exp().amax(-1)
    weights, mask = (x.view(*exists.shape, 7) for x in (played.token_weights, played.mask))
    torch.testing.assert_close(weights[exists], (1 + 3 * uncertainty)[:, None].expand(-1, 7))
    assert mask[..., 0].equal(exists) and not mask[..., 1:-1].any()
    assert mask[..., -1][exists].equal(played.actions.steps <= 2)


def test_no_network_practises_on_the_routers_columns_or_the_held_out_ones(small, monkeypatch):
    world, seen = make_plan(small | {"practice": 7}).world, set()
    sample = world.corpus.sample_cells
    monkeypatch.setattr(
        world.corpus, "sample_cells", lambda x, n: (seen.update(x.flatten().tolist()), sample(x, n))[1]
    )
    world.build_policy()
    assert seen == set(world.parts.practice)
    world.trained_baselines(None, None)
    assert seen == {*world.parts.practice, *world.parts.routing}
    assert set(world.draw_tasks(200, False)["columns"].unique().tolist()) - {-1} == set(world.parts.routing)


def test_the_command_scores_every_baseline_and_a_cold_cache_changes_nothing(small, cli, summary, tmp_path):
    changes = [f"--set={key}={x}" for key, x in small.items() if key not in ("world", "device", "compare")]
    for out in ("warm", "cold"):
        assert (
            cli(
                "train", "--world", "columns", *changes, "--device", "cpu", "--out", tmp_path / out
            ).returncode
            == 0
        )
        pretrained_generalist.cache_clear()
    found = summary(tmp_path / "warm")
    assert found == summary(tmp_path / "cold") and found["config"]["preset"] == "phased"
    started = {name: x["subagents"] for name, x in found["baselines"].items()}
    assert started["primary"] == started["tfidf"] == started["large-primary"] == 0
    assert started["random"] == pytest.approx(found["eval"]["subagents"], abs=0.1 * started["always-on"])
    assert found["baselines"]["tfidf"]["f1"] == 1


def test_with_no_blanks_the_mean_over_tasks_is_micro_f1(small):
    world = make_plan(small).world
    guess = torch.randint(5, world.corpus.gold.shape, generator=torch.Generator().manual_seed(0))
    guess[::2] = world.corpus.gold[::2]

    def play(tasks):
        played = world.rollout(world.build_policy(), tasks)
        nobody, steps = played.extras["active"] & False, (tasks["columns"] >= 0).long()
        time = timing(steps, nobody, 1, True)
        return replace(played, **outcome(tasks, guess[tasks["columns"]], nobody, time))

    held_out = list(world.parts.held_out)
    wanted = pytest.approx(f1_score(world.corpus.gold[held_out], guess[held_out], average="micro"))
    assert evaluate(world, play, 2 * len(held_out), "cpu")["f1"] == wanted
    assert pooling.micro_f1(pooling.tally(world, play, 2).sum()) == wanted


def test_an_interval_allows_for_the_tables_even_if_all_seeds_agree():
    right = np.arange(100) % 2
    counts = pd.DataFrame({"table": range(100), "right": right, "answered": 1, "columns": 1})
    first = pd.concat([counts.assign(seed=seed) for seed in range(5)])
    estimate = partial(pooling.estimate, pooling.micro_f1)
    assert estimate(first) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)  # 1.96 · sqrt(1/4 / 100) either way
    assert estimate(first, first) == (0, 0, 0)
    by_seed = first.assign(right=(first["seed"] == 0).astype(int))
    assert estimate(by_seed) == pytest.approx((0.2, 0, 0.6))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fold": 5}, "less than folds"),
        ({"validation_fold": 0}, "must differ from fold"),
        ({"fusion": "sum"}, "weighted_sum"),
        ({"target": "properties"}, "gs_property.csv"),
    ],
)
def test_bad_settings_are_named(small, change, cause):
    with pytest.raises(ValueError, match=cause):
        train(**small | change)
