"""Which runs share a cohort, and that sharing one changes nothing in their folders."""

import json
from pathlib import Path

import pytest
import torch
from parl_lite.experiments.batches import Batch, carry_out, deal

from parl_lite import StagedReward, sweep, train
from parl_lite.experiments import checkpoints, loops
from parl_lite.experiments.plan import make_plan
from parl_lite.fast.cohort import Cohort
from parl_lite.trainer import Trainer
from parl_lite.worlds.search.world import SearchWorld

SHORT = {"steps": 25, "tasks": 4, "eval_tasks": 40, "device": "cpu"}


def dealt(seeds, processes, *arms):
    plans = [make_plan({"device": "cpu"} | arm) for arm in arms or [{}]]
    jobs = {Path(f"{number}-{s}"): (plan, s) for number, plan in enumerate(plans) for s in range(seeds)}
    batches = deal(jobs, processes)
    assert sorted(folder for batch in batches for folder in batch.configs) == sorted(jobs)
    return batches


@pytest.mark.parametrize(
    ("seeds", "processes", "arms", "sizes"),
    [
        (64, 2, [{}], [32, 32]),
        (65, 2, [{}], [17, 16, 16, 16]),  # and not two full ones, with a third to wait for
        (3, 16, [{}], [1, 1, 1]),
        (3, 1, [{}, {"preset": "outcome-only", "learning_rate": 0.1}], [6]),
        (3, 1, [{}, {"budget": 9}, {"preset": "dler"}], [3, 3, 3]),
        (6, 1, [{"tasks": 160}], [3, 3]),
        (2, 1, [{"threads": 2}, {"world": "crowd"}, {"reward": "shuffled"}], [1] * 6),
    ],
)
def test_batches_by_hand(seeds, processes, arms, sizes):
    assert [len(batch.configs) for batch in dealt(seeds, processes, *arms)] == sizes


def test_only_a_large_sweep_compiles(monkeypatch):
    monkeypatch.setattr(loops, "missing_compiler", lambda: None)
    assert not any(batch.compiled for batch in dealt(64, 2))
    assert all(batch.compiled for batch in dealt(1_000, 2))
    assert not any(batch.compiled for batch in dealt(1_000, 32))
    monkeypatch.setenv("PARL_LITE_LOOP", "batched")
    assert not any(batch.compiled for batch in dealt(1_000, 2))


def test_a_users_code_stays_in_the_plain_loop():
    class Mine(SearchWorld):
        pass

    def staged(episodes, progress):  # with a built-in one's name
        return episodes.mask.float().mean(1)

    assert loops.batched(make_plan({"world": SearchWorld(), "device": "cpu"}))
    patched = SearchWorld()
    patched.rollout = patched.rollout
    for own in ({"world": Mine}, {"world": patched}, {"reward": staged}, {"reward": StagedReward(1, 1)}):
        assert not loops.batched(make_plan(own | {"device": "cpu"}))


def test_the_variable_brings_back_the_plain_loop(monkeypatch, tmp_path):
    together, calls, update = train(**SHORT), [], Trainer.update
    monkeypatch.setattr(Trainer, "update", lambda trainer: calls.append(1) or update(trainer))
    monkeypatch.setenv("PARL_LITE_LOOP", "plain")
    plain = train(**SHORT)
    assert len(calls) == SHORT["steps"]
    for ours, expected in zip(together.metrics[:5], plain.metrics, strict=False):
        assert list(ours) == list(expected) and ours == pytest.approx(expected, abs=1e-5)

    monkeypatch.setenv("PARL_LITE_LOOP", "plane")
    for start in (lambda: train(out=tmp_path / "run"), lambda: sweep(tmp_path / "sweep")):
        with pytest.raises(ValueError, match="did you mean 'plain'"):
            start()
    assert not list(tmp_path.glob("*/*.json"))


def stop_at(monkeypatch, kind, updates, folder, config):
    update = kind.update

    def stopping(loop):
        if getattr(loop, "first", loop).updates == updates:
            raise KeyboardInterrupt
        return update(loop)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SECONDS_BETWEEN", -1)
        patch.setattr(kind, "update", stopping)
        patch.setenv("PARL_LITE_LOOP", "plain" if kind is Trainer else "auto")
        train(out=folder, **config)


def test_a_batch_resumes_runs_that_stopped_in_different_places(tmp_path, monkeypatch, assert_same_run):
    arms = [{}, {"preset": "constant"}, {"eval_tasks": 50}, {"entropy": 0.1}, {"seed": 1}]
    configs = {tmp_path / str(number): SHORT | arm for number, arm in enumerate(arms)}
    for (folder, config), updates in zip(configs.items(), (3, 3), strict=False):
        stop_at(monkeypatch, Cohort, updates, folder, config)
    done = []
    assert carry_out(Batch(configs, compiled=False), done.append) == dict.fromkeys(configs)
    assert done == sorted(done) and (done[0], done[-1]) == (6 / 25, 5)
    for folder, config in configs.items():
        train(out=tmp_path / f"alone-{folder.name}", **config)
        assert_same_run(folder, tmp_path / f"alone-{folder.name}")


@pytest.mark.parametrize(("first", "then"), [(Trainer, "auto"), (Cohort, "plain")])
def test_either_loop_goes_on_from_the_others_checkpoint(tmp_path, monkeypatch, first, then):
    config = SHORT | {"steps": 6}
    stop_at(monkeypatch, first, 3, tmp_path, config)
    monkeypatch.setenv("PARL_LITE_LOOP", then)
    resumed, unbroken = train(out=tmp_path, resume=True), train(**config)
    torch.testing.assert_close(resumed.policy.state_dict(), unbroken.policy.state_dict(), rtol=0, atol=1e-4)


def test_a_run_that_fails_costs_its_cohort_nothing(tmp_path, monkeypatch, assert_same_run):
    configs = {
        tmp_path / name: SHORT | {"seed": seed} for seed, name in enumerate(("nan", "damaged", "fine"))
    }
    for folder, config in configs.items():
        stop_at(monkeypatch, Cohort, 3, folder, config)
    state = torch.load(tmp_path / "nan/checkpoint.pt")
    state["policy"]["stage.0.bias"][0] = torch.nan
    torch.save(state, tmp_path / "nan/checkpoint.pt")
    (tmp_path / "damaged/checkpoint.pt").write_text("rubbish")

    nan, damaged, fine = carry_out(Batch(configs, compiled=False), lambda done: None).values()
    assert "is nan at update 4" in nan and "is damaged" in damaged and fine is None
    assert [json.loads(x)["update"] for x in (tmp_path / "nan/metrics.jsonl").open()] == [1, 2, 3]
    train(out=tmp_path / "alone", **configs[tmp_path / "fine"])
    assert_same_run(tmp_path / "fine", tmp_path / "alone")


def test_a_cohort_that_raises_is_tried_again_a_run_at_a_time(tmp_path):
    configs = {tmp_path / "fine": SHORT, tmp_path / "absurd": SHORT | {"subagent_cap": 10**20}}
    fine, absurd = carry_out(Batch(configs, compiled=False), lambda done: None).values()
    assert fine is None and "OverflowError" in absurd
    with pytest.raises(OverflowError):  # a single run finds out before it takes its folder
        train(out=tmp_path / "single", **configs[tmp_path / "absurd"])
    train(out=tmp_path / "single", **SHORT)


def test_a_run_that_goes_wrong_between_two_looks_keeps_its_log_and_no_later_weights(tmp_path, monkeypatch):
    update = Cohort.update

    def spoilt(cohort):
        if cohort.first.updates == 17:
            cohort.adam.weights[0] = torch.nan
        return update(cohort)

    monkeypatch.setattr(Cohort, "update", spoilt)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", -1)
    carry_out(Batch({tmp_path / str(x): SHORT | {"seed": x} for x in (0, 1)}, False), lambda done: None)
    assert len((tmp_path / "0/metrics.jsonl").read_text().splitlines()) == 17
    assert torch.load(tmp_path / "0/checkpoint.pt")["updates"] == 10
