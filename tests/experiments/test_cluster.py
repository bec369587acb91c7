"""Sweeps on a real Dask scheduler and real workers, in processes of their own, over loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client

from parl_lite import __version__, sweep, train
from parl_lite.experiments.cluster import _if_same_version, pack
from parl_lite.experiments.plan import make_plan

pytestmark = pytest.mark.slow

SMALL = {"steps": 5, "eval_tasks": 40, "device": "cpu"}

# On a worker it notes each start, waits if it is told to, and cannot open the client's folder.
WORLD = """
import os, random, sys, time
from pathlib import Path
from helper import SCALE

if client := os.environ.get("CLIENT_FOLDER"):
    def no_shared_disk(event, arguments):
        if event == "open" and str(arguments[0]).startswith(client):
            raise PermissionError(arguments[0])
    sys.addaudithook(no_shared_disk)

class Watched(Errands):
    def __init__(self, numbers: Path, note: str = ""):
        super().__init__()
        self.offset, self.note = float(numbers.read_text()), note

    def prepare(self, device):
        if watch := os.environ.get("WATCH"):
            Path(watch, f"started-{self.note}-{os.getpid()}").touch()
            while Path(watch, f"hold-{self.note}").exists():
                time.sleep(0.05)

    def rollout(self, policy, tasks):
        if self.note == "raises" and os.environ.get("WATCH"):
            1 / 0
        episodes = super().rollout(policy, tasks)
        episodes.performance.mul_(SCALE * random.uniform(self.offset, 1))
        return episodes
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


class Cluster:
    def __init__(self, folder):
        self.watch, self.client, self.processes = folder / "watch", folder / "client", []
        self.watch.mkdir()
        self.client.mkdir()
        self.address = f"tcp://127.0.0.1:{free_port()}"
        ready = self.watch / "scheduler.json"
        self.scheduler = self.start("scheduler", "--host", self.address, "--scheduler-file", ready)
        wait_for(ready.exists)

    def start(self, *arguments):
        environment = os.environ | {"WATCH": self.watch, "CLIENT_FOLDER": self.client, "TMPDIR": self.watch}
        dashboard = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [Path(sys.executable).with_name("dask"), *arguments, *dashboard]
        self.processes.append(subprocess.Popen(command, cwd=self.watch, env=environment, process_group=0))
        return self.processes[-1]

    def worker(self, threads, *options):
        return self.start("worker", self.address, "--host", "127.0.0.1", "--nthreads", str(threads), *options)

    def kill(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def starts(self, note):
        return len(list(self.watch.glob(f"started-{note}-*")))

    def hold(self, note):
        (self.watch / f"hold-{note}").touch()
        return (self.watch / f"hold-{note}").unlink


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    for process in cluster.processes:
        cluster.kill(process)


@pytest.fixture
def own(cluster, errands):
    """Settings that name a world, which imports a module beside it, and a file of data."""
    (cluster.client / "world.py").write_text(errands.read_text() + WORLD)
    (cluster.client / "helper.py").write_text("SCALE = 0.9")
    (cluster.client / "numbers.txt").write_text("0.5")
    return SMALL | {
        "world": f"{cluster.client / 'world.py'}:Watched",
        "numbers": cluster.client / "numbers.txt",
    }


def command(cluster, settings, notes):
    pairs = [x for key, value in settings.items() for x in ("--set", f"{key}={value}")]
    where = ["--scheduler", cluster.address, "--out", cluster.client / "sweep"]
    return ["sweep", *pairs, "--grid", f"note={notes}", "--seeds", 1, *where]


def kept(cluster):
    return pd.read_csv(cluster.client / "sweep" / "results.csv")["note"].tolist()


def test_runs_equal_the_local_ones_seed_by_seed(cluster, own, assert_same_run, cli):
    cluster.worker(threads=2)  # two runs at once in one worker
    for name, settings in (("search", SMALL), ("own", own)):
        here, there = (
            sweep(cluster.client / f"{name}-{bool(address)}", seeds=2, settings=settings, scheduler=address)
            for address in (None, cluster.address)
        )
        assert not there.failures
        assert there.results["f1"].nunique() == 2
        for ours, theirs in zip(here.runs, there.runs, strict=True):
            assert_same_run(ours.folder, theirs.folder)
    assert cluster.starts("") == 2
    assert cli("train", "--out", theirs.folder, "--resume").returncode == 0  # it names the client's files


def test_a_killed_worker_loses_no_run_and_a_run_that_raises_costs_no_other(cluster, own, cli):
    first, release = cluster.worker(threads=1), cluster.hold("b")

    def replace_the_worker():
        wait_for(lambda: cluster.starts("b"))
        cluster.kill(first)
        release()
        cluster.worker(threads=2)

    threading.Thread(target=replace_the_worker, daemon=True).start()
    result = cli(*command(cluster, own, "a,b,raises"))
    assert cluster.starts("b") == 2
    assert kept(cluster) == ["a", "b"]
    assert len((cluster.client / "sweep/runs/2-parl-seed0/metrics.jsonl").read_text().splitlines()) == 5
    assert result.returncode == 1
    assert f"Run 3-parl-seed0 failed: {cluster.client / 'world.py'}, line " in result.stderr
    assert "ZeroDivisionError" in result.stderr


def test_a_killed_client_resumes_only_what_is_missing(cluster, own, cli, interrupt):
    cluster.worker(threads=2)
    release, line = cluster.hold("b"), command(cluster, own, "a,b")
    finished = cluster.client / "sweep/runs/1-parl-seed0/summary.json"
    interrupt(line, lambda: finished.exists() and cluster.starts("b"), signal.SIGKILL)
    release()

    assert "steps was 5, not 6" in cli(*line, "--set", "steps=6", "--resume").stderr
    assert cli(*line, "--resume").returncode == 0
    assert (cluster.starts("a"), cluster.starts("b")) == (1, 2)
    assert kept(cluster) == ["a", "b"]


def test_a_sweep_that_loses_its_scheduler_can_be_finished_locally(cluster, own, cli):
    cluster.worker(threads=2)
    cluster.hold("b")

    def pull_the_plug():
        wait_for((cluster.client / "sweep/runs/1-parl-seed0/summary.json").exists)
        cluster.kill(cluster.scheduler)

    threading.Thread(target=pull_the_plug, daemon=True).start()
    result = cli(*command(cluster, own, "a,b"))
    assert result.returncode == 2 and "the scheduler has gone" in result.stderr
    assert kept(cluster) == ["a"]
    assert cli("sweep", "--out", cluster.client / "sweep", "--resume").returncode == 0
    assert kept(cluster) == ["a", "b"]


def test_a_reproduction_sends_its_runs_to_the_workers(cluster, errands, cli, tmp_path):
    cluster.worker(threads=2)
    errands.write_text(
        errands.read_text() + "\nimport os\nErrands.prepare = lambda *_: {'away': 'WATCH' in os.environ}\n"
    )
    few = [
        "-p",
        "world",
        f"{errands}:Errands",
        "-p",
        "size",
        "quick",
        "-p",
        "seeds",
        1,
        "-p",
        "device",
        "cpu",
    ]
    result = cli("reproduce", "ablation", *few, "--scheduler", cluster.address, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    summaries = list(tmp_path.glob("out/sweep/runs/*/summary.json"))
    assert len(summaries) == 9 and all('"away": true' in path.read_text() for path in summaries)
    f1 = pd.read_csv(tmp_path / "out/results.csv", converters={"f1": float}).set_index("arm")["f1"]
    assert (
        f1["parl"]
        == train(f"{errands}:Errands", seed=2000, steps=20, eval_tasks=200, device="cpu").eval["f1"]
    )


def test_a_worker_of_another_version_is_refused_by_name(cluster, own, cli):
    (cluster.watch / "older.py").write_text("import parl_lite\nparl_lite.__version__ = '0.0.7'")
    cluster.worker(1, "--preload", "older.py")
    named = rf"the worker at tcp://127\.0\.0\.1:\d+ has parl-lite 0\.0\.7, not {__version__}"
    with Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(1)
        late = client.submit(_if_same_version(), [SMALL], {}).result()  # as if it joined during a sweep
    assert re.fullmatch(named, late[0][0])
    result = cli(*command(cluster, own, "a"))
    assert result.returncode == 2 and re.search(named, result.stderr)
    assert not (cluster.client / "sweep").exists()


@pytest.mark.parametrize("silent", [False, True])
def test_an_unreachable_scheduler_is_named_and_leaves_no_folder(cli, tmp_path, silent):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if silent:  # it takes the call, and never answers
            holder.listen()
        address = f"tcp://127.0.0.1:{holder.getsockname()[1]}"
        result = cli("sweep", "--scheduler", address, "--out", tmp_path / "sweep")
    assert result.returncode == 2
    assert f"cannot reach a Dask scheduler at {address}" in result.stderr
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize("address", ["", "8786x", "tcp://127.0.0.1", 8786])
def test_an_address_needs_a_port(tmp_path, address):
    with pytest.raises(ValueError, match="tcp://HOST:PORT"):
        sweep(tmp_path, scheduler=address)


def test_a_bundle_holds_only_what_is_used_and_has_a_limit(errands, monkeypatch):
    errands.with_name("unused.py").touch()
    plans = [make_plan({"world": f"{errands}:Errands"})]
    assert list(pack(plans).files.values()) == [errands.read_bytes()]
    monkeypatch.setattr("parl_lite.experiments.cluster.LIMIT_MB", 0.001)
    with pytest.raises(ValueError, match="limit"):
        pack(plans)
