"""A quicker start for commands that need torch, pandas and matplotlib."""

import atexit
import gc
import sys
from importlib import import_module


def preload(module: str) -> None:
    """Import a module, sparing the garbage collector its objects, which live until the exit."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
            atexit.register(_leave)
        finally:
            gc.enable()


def _leave() -> None:
    """The last collections take up to a second, and free only what the exit frees anyway."""
    if "triton" in sys.modules:
        gc.unfreeze()  # It reports what was never collected as a leak.
    else:
        gc.freeze()
