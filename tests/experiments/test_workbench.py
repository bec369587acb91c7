"""Opening runs again: `load`, `evaluate`, `show` and `compare`, also on folders that format 1 wrote."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch

from parl_lite import load, sweep, train
from parl_lite.evaluation import evaluate
from parl_lite.worlds.search.world import SearchWorld

SHORT = dict(steps=3, eval_tasks=40, device="cpu")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It delegates a lot, and has room for few reports."""
    return train(out=tmp_path_factory.mktemp("run"), **SHORT | dict(imitation=20, context=8))


def test_a_loaded_run_is_the_run(run):
    again = load(str(run.folder))
    for name in ("label", "config", "eval", "baselines", "metrics", "world"):
        assert getattr(again, name) == getattr(run, name)
    torch.testing.assert_close(again.policy.state_dict(), run.policy.state_dict(), rtol=0, atol=0)
    assert again.evaluate() == load(run.folder).evaluate() == run.evaluate() == run.eval


@pytest.mark.parametrize("change", [{"context": 40}, {"hint_noise": 2}, {"items": 12}], ids=str)
def test_a_changed_world_draws_the_tasks_and_builds_the_policy(run, cli, change):
    world = SearchWorld(**{"context": 8} | change)
    policy = world.build_policy()
    policy.load_state_dict(run.policy.state_dict())
    expected = evaluate(world, partial(world.rollout, policy), 40, "cpu")
    ((key, value),) = change.items()
    printed = json.loads(cli("evaluate", run.folder, "--set", f"{key}={value}", "--json").stdout)
    assert run.evaluate(**change) == printed == expected != run.eval
    assert f"{expected['f1']:.3f}" in cli("evaluate", run.folder, "--set", f"{key}={value}").stdout
    assert run.evaluate() == run.eval


@pytest.mark.parametrize("world", ["crowd", "apprentices", "countdown"])
def test_other_worlds_evaluate_and_show(cli, tmp_path, world):
    quick = {"apprentices": {"practice": 5}, "countdown": {"imitation": 2, "train_serial": False}}
    run = train(world, out=tmp_path, **SHORT | {"steps": 1, "tasks": 2} | quick.get(world, {}))
    assert json.loads(cli("evaluate", tmp_path, "--json").stdout) == run.eval
    assert "Stage 1" in cli("show", tmp_path).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", "--set", "contxt=3"], "did you mean 'context'"),
        (["evaluate", "--set", "learning_rate=1"], "learning_rate is a setting of training"),
        (["evaluate", "--set", "hidden=5"], "do not fit"),
        (["evaluate", "--set", "world=crowd"], "do not fit"),
        (["evaluate", "--set", "budget=-1"], "budget=-1"),
        (["show", "--task", "40"], "from 0 to 39"),
        (["show", "--task", "-1"], "from 0 to 39"),
        (["show", "--plot", "episode.txt"], ".png"),
        (["compare", "nowhere"], "there is no folder nowhere"),
    ],
    ids=str,
)
def test_bad_input_is_named(run, cli, words, cause):
    result = cli(words[0], run.folder, *words[1:])
    assert result.returncode == 2 and cause in result.stderr and len(result.stderr.splitlines()) == 1


def test_evaluation_needs_the_worlds_file_as_it_was_and_not_the_rewards(errands, tmp_path):
    reward = shutil.copy(errands, tmp_path / "reward.py")
    run = train(f"{errands}:Errands", reward=f"{reward}:thrifty", out=tmp_path / "run", **SHORT)
    reward.unlink()
    assert load(run.folder).evaluate() == run.eval

    errands.write_text(errands.read_text().replace("finished + alone", "0 * finished + alone"))
    with pytest.raises(ValueError, match=f"world file has changed.*set world={errands}:Errands"):
        load(run.folder).evaluate()
    assert load(run.folder).evaluate(world=f"{errands}:Errands")["f1"] < run.eval["f1"]
    assert load(run.folder).eval == run.eval


def test_another_world_comes_with_its_own_defaults(errands, tmp_path):
    hard = "\nclass Hard(Errands):\n    def __init__(self, budget=1, reliability=0.2): "
    hard += "super().__init__(budget, reliability)"
    errands.write_text(errands.read_text() + hard)
    run = train(f"{errands}:Errands", out=tmp_path / "run", **SHORT)
    expected = run.evaluate(budget=1, reliability=0.2)
    assert (
        run.evaluate(world=f"{errands}:Hard")
        == load(run.folder).evaluate(world=f"{errands}:Hard")
        == expected
    )
    assert expected != run.eval


def test_compare_tells_of_an_edited_file(errands, tmp_path, cli):
    for name in ("before", "after"):
        train(reward=f"{errands}:thrifty", out=tmp_path / name, **SHORT)
        errands.write_text(errands.read_text() + "\n")
    assert cli("compare", tmp_path / "before", tmp_path / "after").stdout.endswith("in the reward file.\n")


def test_a_world_that_was_an_object_must_be_given_again(tmp_path):
    run = train(SearchWorld(budget=9), out=tmp_path, **SHORT)
    assert run.evaluate(eval_tasks=40) == run.eval
    with pytest.raises(ValueError, match="was a Python object"):
        load(tmp_path).evaluate()
    assert load(tmp_path).evaluate(world=SearchWorld(budget=9)) == run.eval


def test_show_tells_of_each_report_past_the_context(run, cli, tmp_path):
    before, losses = {x: x.read_bytes() for x in run.folder.iterdir()}, 0
    for task in range(4):
        text = cli("show", run.folder, "--task", task).stdout
        for stage in text.split("Stage ")[1:]:
            room = int(re.search(r"room for (\d+) reports", stage)[1])
            for number, rest in re.findall(r"^  subagent (\d+)(.*)", stage, re.MULTILINE):
                assert ("report lost" in rest) == (int(number) > room and "stopped" not in rest)
        assert f"reports lost: {text.count('report lost')}" in text
        losses += text.count("report lost")
    assert losses
    assert cli("show", run.folder, "--task", 3, "--plot", tmp_path / "episode.png").stdout == text
    assert (tmp_path / "episode.png").read_bytes().startswith(b"\x89PNG")
    assert before == {x: x.read_bytes() for x in run.folder.iterdir()}


@pytest.fixture
def scored(run, tmp_path):
    """A copy of the run, with another F1 and other settings."""

    def make(name, f1, **config):
        folder = Path(shutil.copytree(run.folder, tmp_path / name))
        summary = json.loads((folder / "summary.json").read_text())
        summary["config"] |= config
        summary["eval"]["f1"] = f1
        (folder / "summary.json").write_text(json.dumps(summary))
        return folder

    return make


def test_differences_are_paired_by_seed(scored, cli, tmp_path):
    first = [scored(f"a{seed}", f1, seed=seed) for seed, f1 in enumerate([0.1, 0.5, 0.7, 0.9])]
    second = [scored(f"b{seed}", f1, seed=seed, tau=1) for seed, f1 in [(2, 0.73), (0, 0.11), (1, 0.52)]]
    folders = [*first, *second, scored("c", 0.3, seed=9, preset="constant"), first[0]]
    found = json.loads(cli("compare", *folders, "--json").stdout)
    assert [(x["arm"], len(x["seeds"])) for x in found["arms"]] == [
        ("parl tau=0.0", 4),
        ("parl tau=1", 3),
        ("constant", 1),
    ]
    paired, unpaired = found["differences"]
    assert paired["f1"] == pytest.approx({"mean": 0.02, "margin": 4.3027 * 0.01 / 3**0.5, "n": 3}, abs=1e-5)
    assert (paired["differs_in"], unpaired["f1"]["mean"]) == (["tau"], None)

    text = cli("compare", *folders, "--plot", tmp_path / "both.png").stdout
    assert "+0.020 ± 0.025" in text and "shares no seed" in text and (tmp_path / "both.png").exists()


def test_the_same_seed_twice_is_not_two_seeds(scored, cli):
    folders = scored("before", 0.5), scored("after", 0.6)
    found = json.loads(cli("compare", *folders, "--json").stdout)
    assert [x["arm"] for x in found["arms"]] == [f"parl ({x})" for x in folders]
    assert found["differences"][0]["f1"]["mean"] == pytest.approx(0.1)


@pytest.fixture
def released(tmp_path):
    """Written by the first edition: a finished sweep, and a run that stopped after 3 of its 6 updates."""
    return Path(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "old"))


def test_a_format_1_sweep_opens_whole(released, cli):
    stored = pd.read_csv(released / "sweep/results.csv")
    runs = sweep(released / "sweep", resume=True).runs
    pd.testing.assert_frame_equal(pd.read_csv(released / "sweep/results.csv"), stored)
    for run in runs:
        assert len(run.metrics) == 6 and run.evaluate()["f1"] == pytest.approx(run.eval["f1"], abs=0.01)
    assert "Each minus outcome-only" in cli("compare", released / "sweep").stdout
    assert "choose one of the folders" in cli("evaluate", released / "sweep").stderr


def test_a_format_1_run_resumes(released):
    with pytest.raises(ValueError, match="has not finished"):
        load(released / "stopped")
    resumed, unbroken = (
        train(out=released / "stopped", resume=True),
        load(released / "sweep/runs/2-parl-seed0"),
    )
    torch.testing.assert_close(resumed.policy.state_dict(), unbroken.policy.state_dict(), rtol=0, atol=1e-3)
