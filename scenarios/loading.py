"""A quicker start and exit for commands that need torch, pandas and matplotlib."""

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
        finally:
            gc.enable()
