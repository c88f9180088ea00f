"""A quicker start and exit for commands that need torch, pandas and matplotlib."""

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
            atexit.register(gc.unfreeze)  # Or a plug-in's open files are never flushed.
        finally:
            gc.enable()


def skip_last_collections() -> None:
    """They take up to a second at the exit. Only a process without users' code may skip them."""
    if "triton" not in sys.modules:  # It reports what was never collected as a leak.
        atexit.unregister(gc.unfreeze)
        gc.freeze()
