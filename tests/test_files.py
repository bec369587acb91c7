"""Files that cannot be read or written."""

import resource
import subprocess
import sys

import pytest

from parl_lite.support.files import PARTIAL, write_atomically
from tools.stand_in import completion, stand_in


@pytest.mark.parametrize("depth", [150, 300, 1_000, 100_000])
@pytest.mark.parametrize("where", ["file", "option"])
def test_deep_nesting_gets_one_line(cli, tmp_path, depth, where):
    value = "[" * depth + "]" * depth
    (tmp_path / "deep.toml").write_text(f"budget = {value}")
    given = [tmp_path / "deep.toml"] if where == "file" else ["--set", f"budget={value}"]
    result = cli("train", *given, "--out", tmp_path / "run")
    assert result.returncode == 2 and result.stderr.count("\n") == 1


def test_a_full_disk_is_named_and_the_old_file_is_kept(tmp_path):
    (tmp_path / "old").write_text("kept")
    (tmp_path / f"old{PARTIAL}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path / 'old'}'"):
        write_atomically(tmp_path / "old", b"new")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize(
    ("command", "room", "file"),
    [
        (["train", "--set=steps=2"], 100, "config.json"),
        (["train", "--set=steps=20"], 2_000, "metrics.jsonl"),
        (["train", "--set=steps=2"], 4_000, "checkpoint.pt"),
        (["swarm", "task", "--model=m", "--endpoint={}"], 50, "transcript.jsonl"),
    ],
)
def test_each_command_names_the_file_that_had_no_room(tmp_path, command, room, file):
    with stand_in(lambda request: completion("done")) as endpoint:
        result = subprocess.run(
            [
                sys.executable,
                "-B",
                "-m",
                "parl_lite",
                *(x.format(endpoint) for x in command),
                "--out",
                tmp_path,
            ],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
            capture_output=True,
            text=True,
        )
    assert result.returncode == 2 and str(tmp_path / file) in result.stderr.splitlines()[-1]
