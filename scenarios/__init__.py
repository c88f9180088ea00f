"""Experiments, scenario files, sweeps, reports and the command line."""

import lazy_loader

from gamekit.base.names import blaming_hidden

# The public names are in __init__.pyi. Each loads on first use, so that --help needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = blaming_hidden(__getattr__)
