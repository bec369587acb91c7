"""Files as people save them, and files that cannot be read or written."""

import base64
import random
import resource
import subprocess
import sys

import pytest

from parl_lite.support.files import PARTIAL, open_text, write_atomically
from tools.stand_in import completion, stand_in

WESTERN = ["José", "Zoë", "O\u2019Neil", "€5", "±½", "plain", "# coding: cp1252", "\x1b[0m", "{}[]<>|~^", ""]
OTHER = ["李雷", "さくら", "😀", "Иван", "e\u0301", "Ã©"]
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def read(tmp_path, raw):
    (tmp_path / "file").write_bytes(raw)
    return open_text(tmp_path / "file", limit_mb=20).read()


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", ""), ("cp1252", ""), *((name, "\ufeff") for name in MARKED)]
)
def test_any_text_reads_back(tmp_path, encoding, mark):
    rng = random.Random(0)
    for _ in range(200):
        noise = base64.b64encode(rng.randbytes(60)).decode()
        words = rng.sample([noise, *WESTERN, *([] if encoding == "cp1252" else OTHER)], rng.randint(1, 4))
        lines = [",".join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(rng.choice([0, 1, 2, 200]))]
        saved = mark + rng.choice(["\n", "\r\n", "\r"]).join(lines)
        assert read(tmp_path, saved.encode(encoding)) == "\n".join(lines)


@pytest.mark.parametrize("encoding", MARKED[1:3])
def test_utf_16_needs_no_mark(tmp_path, encoding):
    assert read(tmp_path, "name\r\n李雷, José".encode(encoding)) == "name\n李雷, José"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows", [1_000, 910_000])  # the library takes another path from 10 MB
def test_one_accent_in_a_long_file(tmp_path, encoding, rows):
    text = "1,1,main,1\n" * (rows // (1 + (encoding == "utf-16"))) + "1,1,José,1\n1,1,main,1\n"
    assert read(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize(
    "raw",
    [
        b"PK\3\4\x14\0\0\0",
        b"\x81\x8d\x90",
        b"text\n" * 10_000 + b"\0",
        "cut short\n".encode("utf-16")[:-1],
        *("no mark, é\n".encode(name) for name in MARKED[3:]),
    ],
    ids=["zip", "no encoding", "a late zero", "half a character", *MARKED[3:]],
)
def test_what_could_be_misread_is_refused(tmp_path, raw):
    with pytest.raises(ValueError, match="not a text file in a known encoding"):
        read(tmp_path, raw)


@pytest.mark.parametrize("depth", [150, 300, 1_000, 100_000])
@pytest.mark.parametrize("where", ["file", "option"])
def test_deep_nesting_gets_one_line(cli, tmp_path, depth, where):
    value = "[" * depth + "]" * depth
    (tmp_path / "deep.toml").write_text(f"budget = {value}")
    options = [tmp_path / "deep.toml"] if where == "file" else ["--set", f"budget={value}"]
    result = cli("train", *options, "--out", tmp_path / "run")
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
