"""Loading the large libraries quickly, in the processes that are ours: a command's and a sweep's workers."""

import gc
import sys
from importlib import import_module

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
