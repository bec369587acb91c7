"""The real model from end to end: its warm start, two updates, and its adapter behind a real server."""

import json
import runpy

import pytest
import torch
import transformers

from parl_lite import swarm, train
from parl_lite.worlds.language import tasks
from parl_lite.worlds.reading.reader import Reader
from tools.real_server import real_server
from tools.stand_in import completion, delegation, stand_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("language")
    return train(
        "language", warm_steps=40, steps=2, tasks=2, group_size=4, eval_tasks=2, device="cpu", out=out
    ), out


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with real_server(tmp_path_factory.mktemp("server") / "log") as address:
        yield address


def test_two_updates_move_the_adapter_and_nothing_else(trained, summary):
    run, out = trained
    assert summary(out)["provenance"]["well_formed_calls"] >= 0.95 and len(run.metrics) == 2
    assert list(run.baselines) == ["warm-start", "serial", "flood", "expert"]
    before, after = run.world.build_policy().adapter(), run.policy.adapter()
    assert not any(before[name].equal(after[name]) for name in before)
    assert torch.load(out / "checkpoint.pt", weights_only=True)["policy"].keys() == after.keys()

    base = transformers.AutoModelForCausalLM.from_pretrained(run.world.model, dtype="float32").state_dict()
    ours = {
        k.replace(".base_layer", ""): x for k, x in run.policy.model.get_base_model().state_dict().items()
    }
    torch.testing.assert_close({name: ours[name] for name in base}, base, rtol=0, atol=0)
    reader = Reader(run.world.reader, torch.device("cpu")).model.state_dict()
    torch.testing.assert_close(run.world.frozen_reader.model.state_dict(), reader, rtol=0, atol=0)


def test_the_adapter_runs_under_swarm(trained, endpoint, cli, tmp_path, summary, root):
    run, out = trained
    runpy.run_path(root / "examples" / "merge_adapter.py")["merge"](out / "adapter", tmp_path / "merged")
    (question,) = run.world.parts.held_out[:1]
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "article.txt").write_text(question.paragraph, "utf-8")
    options = {
        "endpoint": endpoint,
        "model": tmp_path / "merged",
        "subagent-model": run.world.model,
        "calls": "text",
    }
    options |= {
        "docs": tmp_path / "docs",
        "budget": 3,
        "max-tokens": 60,
        "temperature": 0,
        "out": tmp_path / "out",
    }
    result = cli("swarm", tasks.prompt([question.text]), *(f"--{name}={x}" for name, x in options.items()))
    assert result.returncode == 0, result.stderr
    scores = summary(tmp_path / "out")["scores"]
    assert scores["calls"] > scores["malformed"] and scores["critical_steps"] == 3
    assert (
        json.loads(cli("steps", tmp_path / "out" / "trace.jsonl", "--count", "tokens", "--json").stdout)[0][
            "critical_steps"
        ]
        > 10
    )


def test_real_subagents_finish_or_are_cut_off(endpoint, tmp_path):
    """The untrained model cannot orchestrate, so a script does."""
    prompts = ["What is the capital of France? Answer in one word.", "Write a long story about a lighthouse."]

    def orchestrator(request):
        last = request["messages"][-1]["content"]
        return delegation(*prompts) if last == "task" else completion(request["messages"][-2]["content"])

    real = {"subagent_endpoint": endpoint, "subagent_model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    with stand_in(orchestrator) as script:
        run = swarm(
            "task", endpoint=script, model="script", out=tmp_path, max_tokens=24, temperature=0, **real
        )
    rows = run.trace.set_index("agent")
    assert "Paris" in run.answer and rows.loc["helper #1", "finished"] and run.scores["r_finish"] == 0.5
    assert rows.loc["helper #2", ["fault", "tokens"]].tolist() == ["cut off by the token limit", 24]


def test_a_server_that_ignores_tools_is_noticed_and_an_unknown_model_is_an_error(endpoint, cli, tmp_path):
    line = ["swarm", "Say hello.", "--endpoint", endpoint, "--max-tokens", 8, "--out"]
    result = cli(*line, tmp_path / "one", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert result.returncode == 0 and "so calls will be text" in result.stderr
    result = cli(*line, tmp_path / "two", "--model", tmp_path / "no model")
    assert result.returncode == 2 and f"{endpoint} answered" in result.stderr
