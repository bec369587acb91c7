"""Output folders: never overwritten, used by one process at a time, and safe to kill at any moment."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from parl_lite.support.files import PARTIAL, write_json

FORMAT = 1
LOCK = ".lock"
# A run's files, in the order in which they are written, so that half of them can be resumed.
RUN_FILES = ("config.json", "metrics.jsonl", "checkpoint.pt", "curves.png", "summary.json")
CONFIG, LOG, CHECKPOINT, FIGURE, SUMMARY = RUN_FILES
PATIENCE = 2  # seconds to wait for a process that is on its way out


def read_record(path: Path, expected: int = FORMAT) -> dict[str, Any] | None:
    """One of our JSON files, or None if it is not there."""
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        version = record["format"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or was not written by parl-lite") from error
    if version != expected:
        raise ValueError(f"{path} has format {version}, and this version of parl-lite reads {expected}")
    return record


@contextmanager
def claim(folder: Path, record: str, resume: bool) -> Iterator[None]:
    """Hold a folder that is new or empty, or one that has the file `record` and is being resumed."""

    def check() -> None:
        if (folder / record).is_file():
            if not resume:
                raise ValueError(f"{folder} already holds results: add --resume, or choose another folder")
        elif any(path.name not in (LOCK, record + PARTIAL) for path in folder.iterdir()):
            raise ValueError(f"{folder} is not empty and has no {record}, so this command cannot use it")

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from error
    check()  # before a lock file appears in somebody else's folder
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=PATIENCE)
    except Timeout as error:
        raise ValueError(f"{folder} is in use by another process") from error
    with lock:
        check()
        yield


@contextmanager
def recorded(path: Path, record: dict[str, Any]) -> Iterator[None]:
    """Write a new folder's record before the slow set-up inside, so that an interrupted one can be resumed.

    If the set-up fails the record goes again, and the folder is free for the corrected command.
    """
    new = not path.exists()
    if new:
        write_json(path, {"format": FORMAT} | record)
    try:
        yield
    except Exception:
        if new:
            path.unlink()
        raise


def refuse_changes(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    changes = [
        f"{key} was {before[key]}, not {now.get(key)}" for key in before if before[key] != now.get(key)
    ]
    if changes:
        raise ValueError(f"cannot resume {folder} with other settings or files: {'; '.join(changes)}")
