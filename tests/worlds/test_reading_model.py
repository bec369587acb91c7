"""With the real reader, on a slice of XQuAD."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
import torch

from parl_lite import train
from parl_lite.worlds.reading import ReadingSettings, squad
from parl_lite.worlds.reading.reader import Reader, read_all

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
FACT = "The lighthouse at Skerry Point was built in 1874."
QUESTION = "When was the lighthouse built?"


@pytest.fixture(scope="module")
def reader():
    return Reader(ReadingSettings().model, CPU)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_LITE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "readings.sqlite"


def test_it_finds_the_answer_even_beyond_its_window(reader):
    filler = "Gulls circle over the grey water while the tide goes out. " * 60
    assert reader.read(QUESTION, FACT).answer == "1874"
    assert reader.read(QUESTION, filler + FACT).answer == "1874"
    assert reader.read(QUESTION, FACT).confidence > reader.read(QUESTION, filler).confidence
    assert reader.read("Why? " * 600, FACT).answer in FACT
    assert reader.read(QUESTION, "\u200b").answer == ""


def test_training_learns_to_delegate_and_leaves_the_reader_as_it_was(reader):
    settings = dict(questions=24, paragraphs=3, steps=60, device="cpu")
    run = train("reading", eval_tasks=300, **settings)
    assert list(run.baselines) == ["untrained", "serial", "top-1", "top-2", "flood", "oracle"]
    assert run.baselines["oracle"]["f1"] > 0.6
    assert run.eval["f1"] > run.baselines["serial"]["f1"] + 0.1
    assert run.eval["f1"] > run.baselines["untrained"]["f1"] + 0.1

    used = vars(run.world.reader)["model"]  # the copy that did this run's readings
    assert used is not reader.model
    torch.testing.assert_close(used.state_dict(), reader.model.state_dict(), rtol=0, atol=0)
    assert all(p.grad is None and not p.requires_grad for p in used.parameters())

    again = train("reading", eval_tasks=5, **settings)
    assert "model" not in vars(again.world.reader)  # never loaded: every reading was cached
    assert again.metrics == run.metrics


def test_the_cache_is_keyed_by_model_and_text(reader, cache, tmp_path):
    other = shutil.copytree(reader.folder, tmp_path / "other-model")
    (other / "config.json").write_text((other / "config.json").read_text() + "\n")
    read_all(reader, [(QUESTION, FACT), (QUESTION, FACT)])
    assert saved(cache) == 1
    assert read_all(reader, [(QUESTION, FACT.replace("1874", "1902"))])[0].answer == "1902"
    read_all(Reader(str(other), CPU), [(QUESTION, FACT)])
    assert saved(cache) == 3


def saved(cache):
    if not cache.exists() or not cache.stat().st_size:
        return 0
    with closing(sqlite3.connect(cache, timeout=60)) as connection:
        return connection.execute("SELECT count(*) FROM readings").fetchone()[0]


def test_a_first_run_on_a_users_file_is_killed_and_loses_nothing(cli, interrupt, cache, tmp_path):
    data, out = tmp_path / "mine.json", tmp_path / "run"
    data.write_text(json.dumps({"data": json.loads(squad.xquad().read_bytes())["data"][:3]}))
    settings = [f"--set={x}" for x in (f"data={data}", "questions=9", "paragraphs=2", "steps=3")]
    command = ["train", "--world", "reading", *settings]
    interrupt([*command, "--out", out], lambda: saved(cache) >= 5, signal.SIGKILL)
    before = saved(cache)
    assert 5 <= before < 18

    result = cli("train", "--out", out, "--resume")
    assert result.returncode == 0
    assert f"{18 - before}/{18 - before}" in result.stderr
    provenance = json.loads((out / "summary.json").read_text())["provenance"]
    assert (provenance["training_articles"], provenance["held_out_articles"]) == (2, 1)
    assert set(provenance["sha256"]) == {"data"}


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ValueError, match="cannot load"):
        Reader(str(tmp_path), CPU).read(QUESTION, FACT)
