import hashlib
import shutil
from contextlib import nullcontext

import pytest

from parl_lite import sweep, train


def test_a_world_and_a_reward_from_outside_learn_and_are_hashed(cli, errands, summary, monkeypatch):
    monkeypatch.chdir(errands.parent)
    own = ["--world", "errands.py:Errands", "--reward", "errands.py:thrifty"]
    assert cli("train", *own, "--set", "budget=4", "--out", "run").returncode == 0
    record = summary(errands.parent / "run")
    digest = hashlib.sha256(errands.read_bytes()).hexdigest()
    assert record["provenance"]["sha256"] == {"world": digest, "reward": digest}
    assert record["config"]["budget"] == 4
    assert record["eval"]["f1"] > 0.85  # always alone scores 0.82, and always delegating 0.8


def test_a_file_may_move_but_not_change_under_a_run(errands, tmp_path):
    train(f"{errands}:Errands", steps=2, out=tmp_path / "run")
    moved = shutil.copy(errands, tmp_path / "moved.py")
    assert len(train(f"{moved}:Errands", out=tmp_path / "run", resume=True).metrics) == 2
    errands.write_text(errands.read_text().replace("0.8", "0.5"))
    with pytest.raises(ValueError, match="SHA-256 of the world file"):
        train(out=tmp_path / "run", resume=True)


def test_a_reward_may_be_an_object_and_import_its_neighbours(tmp_path):
    (tmp_path / "my_weights.py").write_text("BONUS = 0.25")
    source = "from my_weights import BONUS\nfrom parl_lite import StagedReward\nmine = StagedReward(BONUS, 0)"
    (tmp_path / "reward.py").write_text(source)
    run = train(reward=f"{tmp_path}/reward.py:mine", steps=2, eval_tasks=10)
    assert (run.label, [row["lambda_parallel"] for row in run.metrics]) == ("mine", [0.25, 0.125])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Errands:", "class Errands", "SyntaxError"),
        ("class Errands:", "class Errand:", "did you mean 'Errand'"),
        ("import torch\n", "import torhc\n", "errands.py, line 6: ModuleNotFoundError"),
        ("choice.sample()", "choise.sample()", "NameError"),
        ("choice.log_prob(episodes.actions)", "episodes.log_probs", "have a gradient"),
        ("choice.log_prob(delegate)", "choice.log_prob(delegate) - 1", "disagrees"),
        ("    def __init__", "    families = ['a']\n    def __init__", '"family"'),
        ("    def __init__", "    defaults = {'lamda_parallel': 1}\n    def __init__", "'lambda_parallel'"),
        ("    def __init__", "    def baselines(self, _): return {'x': len}\n    def __init__", "baseline x"),
        ("    def __init__", "    scored_extras = ['x']\n    def __init__", "scored extra x"),
        ("def rollout", "def play", "is no world"),
        ("def score", "def rate", "score(episodes)"),
        ("budget: int", "steps: int = 1, budget: int", "setting named steps"),
        ("(count, 1)", "(1, count)", "a row for each task"),
        ("performance=done", "performance=100 * done", "from 0 to 1"),
        ("episodes.total_steps", "episodes.main_steps", "shape (128,), not one of shape (128, 128)"),
        ("price * episodes.total_steps", "torch.nan", "NaN"),
        ("progress: float, price: float = 0.01", "*, price=1", "(episodes, progress)"),
    ],
)
def test_a_fault_is_named_and_the_folder_stays_free(cli, errands, tmp_path, old, new, cause):
    good = errands.read_text()
    errands.write_text(good.replace(old, new))
    command = ["train", "--world", f"{errands}:Errands", "--reward", f"{errands}:thrifty", "--set", "steps=2"]
    result = cli(*command, "--out", tmp_path / "run")
    assert result.returncode == 2
    assert cause in result.stderr
    errands.write_text(good)
    assert cli(*command, "--out", tmp_path / "run").returncode == 0


def test_a_reward_that_turns_to_nan_stops_the_run():
    with pytest.raises(ValueError, match="reward is nan at update 3"):
        train(reward=lambda e, progress: e.performance * (float("nan") if progress >= 0.5 else 1), steps=4)


RICH_WORLD = """

import dataclasses
import numpy as np

LOADED = torch.rand(())


@dataclasses.dataclass
class Rich(Errands):
    squash: object = torch.tanh
    pair: tuple = (2, 3)
    sizes: list[int] = dataclasses.field(default_factory=lambda: [1, 2])

    def __post_init__(self):
        assert type(self.pair) is tuple
        super().__init__(self.pair[1] + self.sizes[0], self.squash(LOADED + torch.rand(())).item())

    def prepare(self, device):
        return {"count": np.arange(3).sum(), "mean": np.arange(3).mean()}
"""


def test_defaults_that_json_cannot_hold_and_random_set_up_survive_a_sweep_and_a_resume(errands, tmp_path):
    errands.write_text(errands.read_text() + RICH_WORLD)
    settings = {"world": f"{errands}:Rich", "steps": 3, "pair": (1, 2), "device": "cpu"}
    run = train(out=tmp_path / "run", **settings)
    assert train(out=tmp_path / "run", resume=True).eval == run.eval
    assert sweep(tmp_path / "sweep", seeds=1, settings=settings).runs[0].eval == run.eval
    with pytest.raises(ValueError, match="squash cannot be sent"):
        sweep(tmp_path / "other", settings=settings | {"squash": abs})


def test_a_run_with_a_reward_object_records_no_lambdas_and_does_not_resume(tmp_path):
    run = train(reward=lambda episodes, progress: episodes.performance, steps=1, eval_tasks=5, out=tmp_path)
    assert (run.config["lambda_parallel"], run.config["lambda_finish"]) == (0, 0)
    with pytest.raises(ValueError, match="reward was a Python object"):
        train(reward=lambda episodes, progress: -episodes.performance, out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("member", "meant"),
    [
        ("def baseline(self, policy): return {}", "baselines"),
        ("familes = ('a',)", "families"),
        ("family = ['a']", "families"),
        ("scored_extra = ['a']", "scored_extras"),
        ("def train_baselines(self, policy, train): return {}", "trained_baselines"),
        ("def export_polciy(self, policy, folder): pass", "export_policy"),
        ("default = {'steps': 3}", "defaults"),
        ("prefer_gpu = True", "prefers_gpu"),
        ("def Prepare(self, device): pass", "prepare"),
        ("baseline, default, prepared = 0.5, 3, False", None),
        ("def baseline(self): pass\n    def baselines(self, policy): return {}", None),
    ],
)
def test_a_misspelt_option_of_a_world_is_refused(errands, member, meant):
    errands.write_text(errands.read_text() + f"\nclass Mine(Errands):\n    {member}\n")
    with pytest.raises(ValueError, match=f"did you mean '{meant}'") if meant else nullcontext():
        assert train(f"{errands}:Mine", steps=1, eval_tasks=5).metrics


ARGUMENTS = """
from __future__ import annotations
import math

def flat(episodes: NotImported, progress, level=1, *, most: float = math.inf, unset: float = None):
    return 0 * episodes.performance + min(level, most)

def clashing(episodes, progress, alpha=1.0, budget=10.0, lambda_finish=100.0):
    return 0 * episodes.performance + alpha + budget + lambda_finish

class Flat:
    def __init__(self, level: int):
        self.level = level

    def __call__(self, episodes, progress):
        return 0 * episodes.performance + self.level
"""


@pytest.fixture
def paid(tmp_path):
    (tmp_path / "mine.py").write_text(ARGUMENTS)
    return lambda name, **x: train(reward=f"{tmp_path}/mine.py:{name}", steps=1, eval_tasks=5, **x)


def test_a_rewards_keyword_arguments_are_settings(paid, tmp_path):
    cases = [
        ("flat", {}),
        ("flat", {"level": 2.5}),
        ("flat", {"level": 9, "most": 4}),
        ("Flat", {"level": 3}),
    ]
    assert [paid(name, **x).metrics[0]["reward"] for name, x in cases] == [1, 2.5, 4, 3]
    for name, settings, cause in [
        ("flat", {"levle": 2}, "did you mean 'level'"),
        ("flat", {"level": "high"}, "level=high"),
        ("flat", {"level": 2, "reward.level": 3}, "the same setting"),
        ("Flat", {}, "level needs a value"),
    ]:
        with pytest.raises(ValueError, match=cause):
            paid(name, **settings)

    assert paid("flat", level=2, out=tmp_path / "run").config["level"] == 2
    assert train(out=tmp_path / "run", resume=True).config["level"] == 2
    with pytest.raises(ValueError, match="level was 2, not 3"):
        train(out=tmp_path / "run", resume=True, level=3)


def test_an_argument_that_shares_its_name_is_never_set_by_mistake(paid):
    assert paid("clashing").metrics[0]["reward"] == 111
    assert paid("clashing", lambda_finish=200).metrics[0]["reward"] == 211
    run = paid("clashing", **{"reward.alpha": 2, "reward.budget": 20, "budget": 9})
    assert (run.metrics[0]["reward"], run.config["alpha"], run.world.budget) == (122, 0.8, 9)
    assert train(**run.config).metrics == run.metrics
    for name in ("alpha", "budget"):
        with pytest.raises(ValueError, match=f"write reward.{name}"):
            paid("clashing", **{name: 1})


def test_a_dotted_key_in_toml_reaches_the_reward(paid, cli, tmp_path, summary):
    (tmp_path / "a.toml").write_text("reward.alpha = 5\nsteps = 1\neval_tasks = 5")
    cli("train", tmp_path / "a.toml", "--reward", f"{tmp_path}/mine.py:clashing", "--out", tmp_path / "run")
    assert summary(tmp_path / "run")["config"]["reward.alpha"] == 5


def test_a_reward_that_works_in_place_changes_nothing_else():
    def in_place(episodes, progress):
        rewards = episodes.performance
        rewards -= 0.05 * episodes.subagents
        return rewards

    apart = train(reward=lambda e, progress: e.performance - 0.05 * e.subagents, steps=2, eval_tasks=5)
    assert train(reward=in_place, steps=2, eval_tasks=5).metrics == apart.metrics


def test_a_world_may_set_its_defaults_as_it_is_built(errands):
    line = "self.budget, self.reliability = budget, reliability"
    errands.write_text(errands.read_text().replace(line, f"{line}; self.defaults = {{'steps': budget}}"))
    assert len(train(f"{errands}:Errands", budget=2, eval_tasks=5).metrics) == 2


def test_an_argument_of_the_users_own_class_reaches_a_sweeps_workers(errands, tmp_path):
    source = "\nimport enum\nSign = enum.Enum('Sign', {'up': 'up', 'down': 'down'})\n"
    source += "def signed(e, progress, sign: Sign = Sign.up): return 0 * e.performance + (sign is Sign.up)\n"
    errands.write_text(errands.read_text() + source)
    settings = {"reward": f"{errands}:signed", "steps": 1, "eval_tasks": 5}
    runs = sweep(tmp_path / "out", grid={"sign": ["up", "down"]}, seeds=1, settings=settings).runs
    assert [run.metrics[0]["reward"] for run in runs] == [1, 0]


def test_the_example_of_several_stages_is_short_public_and_learns(root):
    path = root / "examples" / "relay.py"
    assert len(path.read_text().splitlines()) < 80 and "parl_lite." not in path.read_text()
    untrained, run = (train(f"{path}:Relay", reward=f"{path}:by_stage", steps=n) for n in (1, 100))
    assert run.eval["f1"] > untrained.eval["f1"] + 0.04


IMPORTS = {  # what the world's file begins with, and the other files; the last is edited
    "a module": ("import rules", {"rules.py": "A = 1"}),
    "through another": ("from rules import A", {"rules.py": "from more import A", "more.py": "A = 1"}),
    "in a package": ("import rules", {"rules/__init__.py": "from . import more", "rules/more.py": "A = 1"}),
    "in a plain folder": ("from rules.more import A", {"rules/more.py": "A = 1"}),
    "inside a function": ("def later():\n    import rules", {"rules.py": "A = 1"}),
    "by name, later": (
        "import importlib\ndef later(): importlib.import_module('rules')",
        {"rules.py": "A = 1"},
    ),
    "by a computed name": ("import importlib\nimportlib.import_module('ru' + 'les')", {"rules.py": "A = 1"}),
}


@pytest.mark.parametrize(("line", "files"), IMPORTS.values(), ids=IMPORTS)
def test_a_run_does_not_resume_after_an_imported_file_has_changed(cli, errands, tmp_path, line, files):
    errands.write_text(f"{line}\n{errands.read_text()}")
    for name, source in (files | {"unused.py": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    train(f"{errands}:Errands", steps=2, out=tmp_path / "run")
    (tmp_path / "unused.py").write_text("A = 2")
    assert cli("train", "--out", tmp_path / "run", "--resume").returncode == 0
    edited = list(files)[-1]
    (tmp_path / edited).write_text("A = 2")
    result = cli("train", "--out", tmp_path / "run", "--resume")
    assert result.returncode == 2 and edited in result.stderr


def test_a_sweep_does_not_resume_after_its_rewards_import_has_changed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rules import A\ndef f(episodes, progress): return A * episodes.performance"
    )
    (tmp_path / "rules.py").write_text("A = 1")
    sweep(
        tmp_path / "sweep", seeds=1, settings={"reward": f"{tmp_path}/mine.py:f", "steps": 1, "eval_tasks": 5}
    )
    (tmp_path / "rules.py").write_text("A = 2")
    with pytest.raises(ValueError, match=r"reward's rules\.py"):
        sweep(tmp_path / "sweep", resume=True)


def test_a_run_uses_the_imports_that_are_beside_its_file_now(tmp_path):
    """As in a notebook, where one process sees an edit, and then another folder with the same names."""
    source = "from rules import A\ndef f(episodes, progress): return A + 0 * episodes.performance"
    for folder, value in (("one", 1), ("one", 2), ("two", 3), ("one", 4)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "mine.py").write_text(source)
        (tmp_path / folder / "rules.py").write_text(f"A = {value}")
        assert (
            train(reward=f"{tmp_path / folder}/mine.py:f", steps=1, eval_tasks=5).metrics[0]["reward"]
            == value
        )


@pytest.mark.parametrize(
    "head", ["import rules\ndef f(episodes, progress):", "def f(episodes, progress):\n    import rules"]
)
def test_each_arm_of_a_sweep_uses_the_imports_beside_its_own_file(tmp_path, head):
    for value in (1, 2, 3):
        (tmp_path / str(value)).mkdir()
        (tmp_path / str(value) / "mine.py").write_text(
            f"{head}\n    return rules.A + 0 * episodes.performance"
        )
        (tmp_path / str(value) / "rules.py").write_text(f"A = {value}")
    grid = {"reward": [f"{tmp_path}/{value}/mine.py:f" for value in (1, 2, 3)]}
    runs = sweep(tmp_path / "out", grid=grid, seeds=1, settings={"steps": 1, "eval_tasks": 5}).runs
    assert [run.metrics[0]["reward"] for run in runs] == [1, 2, 3]
