"""Loading the large libraries quickly, in the processes that are ours: a command's and a sweep's workers."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

TRAINING = "torch._dynamo"  # PyTorch's optimisers load this when the first one is made


def load(*modules: str) -> None:
    """Their objects never become garbage, and searching them for it would be a third of the start-up."""
    if all(module in sys.modules for module in modules):
        return
    gc.disable()
    try:
        for module in modules:
            import_module(module)
        gc.freeze()
    finally:
        gc.enable()


def start_worker(pipe: Any, *modules: str) -> None:
    """Nothing is ever sent down the pipe. It closes however the sweep ends, and this process ends too."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
    load(*modules, TRAINING)
