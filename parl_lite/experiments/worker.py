"""The inside of a sweep's worker process. It imports nothing large until it has started."""

import os
import signal
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parl_lite import startup

if TYPE_CHECKING:
    from parl_lite.experiments.batches import Batch

_done: Any = None  # shared memory, with the progress of each batch


def start(pipe: Any, done: Any) -> None:
    """Nothing is ever sent down the pipe. It closes when the sweep is interrupted or killed."""
    global _done
    _done = done

    def wait() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
    startup.load("parl_lite.experiments.batches", "parl_lite.viz.curves", startup.TRAINING)


def run(number: int, batch: "Batch") -> dict[Path, str | None]:
    from parl_lite.experiments.batches import carry_out

    return carry_out(batch, partial(_done.__setitem__, number))
