"""A run's log and checkpoint, kept in step.

The log is appended to as the updates come, and reaches the disk before each checkpoint does. So it is never
behind the checkpoint, and resuming cuts off whatever it has beyond.
"""

import io
import json
import os
import time
from pathlib import Path
from typing import Any

import torch

from parl_lite.experiments.folder import FORMAT, refuse_changes
from parl_lite.support.files import write_atomically, writing
from parl_lite.trainer import Trainer

CHECKPOINT, LOG = "checkpoint.pt", "metrics.jsonl"
SECONDS_BETWEEN = 1.0
RUNS_A_SECOND = 5  # the runs of a large cohort take longer between checkpoints, to save no more than this


class Checkpoints:
    def __init__(self, folder: Path, trainer: Trainer, prepared: dict[str, Any], among: int = 1) -> None:
        self.folder, self.trainer, self.prepared = folder, trainer, prepared
        self.patience = SECONDS_BETWEEN * max(1, among / RUNS_A_SECOND)
        self.saved_at = time.monotonic()

    def restore(self) -> list[dict[str, Any]]:
        """Put the trainer back to the last checkpoint, if there is one, and return the log up to there."""
        checkpoint, log = self.folder / CHECKPOINT, self.folder / LOG
        if checkpoint.exists():
            try:
                state = torch.load(checkpoint, map_location="cpu", weights_only=True)
                self.trainer.load_state_dict(state)
            except Exception as error:  # a damaged file fails in many ways
                raise ValueError(
                    f"{checkpoint} is damaged: delete it to train again from the start"
                ) from error
            refuse_changes(self.folder, state["prepared"], self.prepared)

        lines = log.read_bytes().splitlines(keepends=True)[: self.trainer.updates] if log.exists() else []
        if len(lines) < self.trainer.updates or not all(line.endswith(b"\n") for line in lines):
            raise ValueError(f"{log} has lost lines: delete {checkpoint} to train again from the start")
        kept = b"".join(lines)
        if log.exists() and log.stat().st_size > len(kept):
            os.truncate(log, len(kept))
        return [json.loads(line) for line in lines]

    def record(self, rows: list[dict[str, Any]], sound: bool) -> None:
        """Log the latest updates, and save a checkpoint if they are the last or one is due."""
        due = self.trainer.updates == self.trainer.steps or time.monotonic() - self.saved_at > self.patience
        with writing(self.folder / LOG), (self.folder / LOG).open("ab") as log:
            log.writelines(json.dumps(row).encode() + b"\n" for row in rows)
            if due:
                log.flush()
                os.fsync(log.fileno())
        if due and sound:
            state = {"format": FORMAT, "prepared": self.prepared} | self.trainer.state_dict()
            content = io.BytesIO()
            torch.save(_on_cpu(state), content)
            write_atomically(self.folder / CHECKPOINT, content.getvalue())
            self.saved_at = time.monotonic()


def _on_cpu(value: Any) -> Any:
    """So that a checkpoint made on a GPU opens on any machine."""
    if isinstance(value, dict):
        return {key: _on_cpu(item) for key, item in value.items()}
    return value.cpu() if isinstance(value, torch.Tensor) else value
